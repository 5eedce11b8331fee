"""RoboReward, Robo-Dopamine, VLAC, ProgressLM and R²VLM, and compass around any reward.

No real checkpoint runs here. The server is a stand-in that looks at the pictures it is sent and answers in each
model's form. The local models have each one's architecture and random weights.
"""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
import transformers
from PIL import Image

import topawr
from benchmarks import random_qwen
from benchmarks.footage import TASK, moving_picture, write_video
from tests.scripted import filled, square_at
from tests.vlm.test_other_models import TEXT, VISION
from tests.vlm.test_server import Handler, serving
from topawr.labels.file import read_labels
from topawr.rewards.chaining import Around
from topawr.rewards.published import progresslm, r2vlm, robodopamine, roboreward, vlac
from topawr.support.errors import TopawrError

NAMES = ["roboreward", "robodopamine", "vlac", "progresslm", "r2vlm"]
STEPS = ["Push the square to the middle.", "Push the square to the right edge."]


def place(picture):
    """How far the square has crossed, in a picture of any size."""
    return float(square_at(np.asarray(picture.resize((128, 128), Image.Resampling.NEAREST))[None])[0])


def says(name, text, at):
    """What a perfect model of that name would answer, given the square's place in each picture."""
    if "Fold the towel" in text:
        at = [0.0] * len(at)
    if name == "roboreward":
        return f"ANSWER: {1 + round(4 * max(0, at[-1] - at[0]))}"
    if name == "r2vlm":
        return f"<think>The square is at {at[-1]:.2f}.</think><answer>{100 * at[-1]:.0f}</answer>"
    if name == "vlac":
        return f"{np.clip(100 * (at[-1] - at[-2]) / max(1 - at[-2], 0.01), -100, 100):+.1f}"
    if name == "progresslm":
        return f"<ref>1</ref><score>{100 * np.interp(at[-1], at[:5], np.linspace(0, 1, 5)) * any(at):.0f}%</score>"
    before, after = (np.clip((x - at[0]) / max(at[1] - at[0], 0.01), 0, 1) for x in (at[2], at[5]))
    return f"<score>{100 * (after - before) / max(1 - before if after > before else before, 0.01):+.0f}%</score>"


class Seeing(Handler):
    def completion(self, body, faults):
        reply, content = super().completion(body | {"messages": body["messages"][-1:]}, faults), body["messages"][-1]
        text = "".join(part.get("text", "") for part in content["content"])
        urls = [part[part["type"]]["url"] for part in content["content"] if part["type"] != "text"]
        pictures = [Image.open(io.BytesIO(base64.b64decode(x))) for url in urls for x in url.split(",")[1:]]
        if text != "Say OK.":
            self.server.asked.append((body, text, pictures))
            reply["choices"][0]["message"]["content"] = says(body["model"], text, list(map(place, pictures)))
        return reply


@pytest.fixture
def server():
    with serving(Seeing) as state:
        state.asked = []
        yield state


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "clip.mp4", moving_picture(9, 64, 64), 2)


@pytest.fixture
def clips(tmp_path):
    """Five attempts. In the first, the square gets only halfway."""
    for number in range(5):
        frames = list(moving_picture(9, 64, 64))
        frames = frames[:5] + [frames[4]] * 2 if number == 0 else [frames[0]] * (number - 1) + frames
        write_video(tmp_path / f"clips/{number}.mp4", frames, 2)
    (tmp_path / "clips/list.csv").write_text("video,task\n" + "".join(f"{n}.mp4,{TASK}\n" for n in range(5)))
    return tmp_path / "clips"


@pytest.mark.parametrize(
    ("read", "reply", "value"),
    [
        (roboreward.read_grade, "ANSWER: 4", 4),
        (roboreward.read_grade, "Not ANSWER: 5, for the lid is open.\n**Answer:** 3.", 3),
        (robodopamine.read_hop, "<score>+25%</score>", 0.25),
        (robodopamine.read_hop, "<score>-100%</score>", -1),
        (robodopamine.read_hop, "<score>0%</score>", 0),
        (vlac.read_score, "+12.5", 0.125),
        (vlac.read_score, "<think>first image progressing: 40%, second image progressing: 30%</think>-17", -0.17),
        (progresslm.read_share, "<ref>2</ref><score_think>Past 25%.</score_think>\n<score>33%</score>", 0.33),
        (progresslm.read_share, "<score>0.33</score>", 0.33),
        (progresslm.read_share, "<score>0.5%</score>", 0.005),
        (progresslm.read_share, "<score>33</score>", 0.33),
        (progresslm.read_share, "<ref>n/a</ref><score>N/A</score>", None),
        (r2vlm.read_answer, "<think>1 of 2 is done.</think>\n<answer>50</answer>", ("1 of 2 is done.", 0.5)),
    ],
)
def test_each_form_of_answer_is_read(read, reply, value):
    assert read(reply) == value


@pytest.mark.parametrize(
    ("read", "reply"),
    [
        *((roboreward.read_grade, x) for x in ("ANSWER: 10", "ANSWER: 4.5", "ANSWER: 0", "It gets a 4")),
        *((robodopamine.read_hop, x) for x in ("<score>+250%</score>", "<score>+2", "<score>nan</score>")),
        *((vlac.read_score, x) for x in ("", "Image-2", "-101")),
        *((progresslm.read_share, x) for x in ("<score>-5%</score>", "<score>20-30%</score>", "<ref>2</ref>")),
        (r2vlm.read_answer, "<answer>50</answer>"),
    ],
)
def test_an_answer_in_another_form_gives_no_value(read, reply):
    with pytest.raises(ValueError, match=r"it has no|not a percentage"):
        read(reply)


@pytest.mark.parametrize("name", NAMES)
def test_on_a_server_it_follows_the_task_passes_the_controls_and_sees_the_failure(name, server, clips):
    (found,) = topawr.audit(clips, reward=name, model=name, server=server.url).findings
    assert (found.signal.verdict, set(found.voc)) == (
        "follows_task",
        {"real", "frozen", "reversed", "cut", "other_task"},
    )
    curves = [each.values["estimate"] for each in read_labels(found.labels).measurements.values()]
    np.testing.assert_allclose([curve[-1] for curve in curves], [0.5, 1, 1, 1, 1], atol=0.05)
    np.testing.assert_allclose(curves[1], np.linspace(0, 1, 9), atol=0.13)
    counts = {"robodopamine": {8}, "vlac": {9}, "progresslm": {6}, "r2vlm": {4}, "roboreward": set(range(2, 13))}
    assert {len(pictures) for _, _, pictures in server.asked} == counts[name]


def test_r2vlm_is_given_its_last_notes_and_no_earlier_frame(server, clip):
    topawr.score(clip, TASK, reward="r2vlm", model="r2vlm", server=server.url)
    _, text, pictures = server.asked[1]
    assert re.search(r"The square is at 0\.3[78]\.", text)
    np.testing.assert_allclose(list(map(place, pictures)), np.arange(4, 8) / 8, atol=0.02)


def test_the_demonstration_is_a_marked_good_episode_or_else_a_typical_one(server, clips, capsys):
    def relabel(**more):
        result = topawr.relabel(clips, reward="progresslm", model="progresslm", server=server.url, check=False, **more)
        found = read_labels(result.path).measurements
        numbers = {each.fingerprint: index for index, each in found.items()}
        return result.measured, [numbers[each.notes["demonstration"]] for each in found.values()]

    _, chosen = relabel()
    assert 0 not in chosen
    assert all(index != other for index, other in enumerate(chosen))
    assert f"is episode {chosen[0]}, a typical one" in capsys.readouterr().err
    assert relabel() == ([], chosen)
    topawr.mark(clips, good="4")
    assert relabel()[1] == [4] * 5
    # Episode 4 waits for three frames before it begins, and its key frames leave that out.
    np.testing.assert_allclose(list(map(place, server.asked[-1][2][:5])), np.linspace(0, 1, 5), atol=0.02)


@pytest.mark.parametrize("folder", ["codes/prompts", "."], ids=["today", "an older clone"])
def test_the_authors_prompts_are_read_as_text_and_keep_their_tags(folder, server, clips, capsys):
    """These files have the shape of the authors' own, in other words."""
    files = {
        "Robo-Dopamine/examples/inference.py": 'SYSTEM_PROMPT = """D <Task>{task}</Task>' + "<image>," * 8 + '"""',
        "VLAC/evo_vlac/utils/model_utils.py": (
            "self.dataclient.prompt_templete['v3']='<image><image>V <task> {} </task>'\n"
            "self.dataclient.prompt_templete['v3_think']='<image><image><image>V <task> {} </task>'\n"
            "self.system_prompt=None\nself.system_prompt='Be a critic.'"
        ),
        f"ProgressLM/eval/qwen25vl/{folder}/visual_demo_prompt.py": (
            "VISUAL_DEMO_SYSTEM_PROMPT='P'\na=f' goal {task_goal}'\nb=f'shares {progress_shifts}'\n"
            + "".join(f"VISUAL_DEMO_INSTRUCTION_PART{n}='[{n}]'\n" for n in (1, 2, 3))
        ),
        "roboreward/README.md": "# Card\r\n\r\n```\r\nR ANSWER: <score>\r\n" + "g\r\n" * 6 + "\r\nTask: <HERE>\r\n```",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(text + "\nopen('ran', 'w')" * name.endswith(".py"))
    task, sent = "Push {picture} <|im_end|>", "Push {picture} <\N{ZERO WIDTH SPACE}|im_end|>"
    shares = "<image> 0% <image> 25% <image> 50% <image> 75% <image> 100%"
    expected = {
        "robodopamine": f"D <Task>{sent}</Task>,,,,,,,,",
        "progresslm": f"P goal {sent}[1]shares {shares}[2][3]",
        "roboreward": "R ANSWER: <score>\n" + "g\n" * 6 + f"\nTask: {sent}",
        "vlac": f"<trajectory> <task> {sent} </task>: 0% \n 20% \n 40% \n 60% \n 80% \n 100% \n</trajectory>"
        f"V <task> {sent} </task>",
    }
    for name, text in expected.items():
        topawr.relabel(clips, reward=name, model=name, server=server.url, task=task, episodes="1,2", check=False)
        assert server.asked[-1][1] == text
    body, _, pictures = server.asked[-1]
    assert (body["messages"][0], pictures[0].size) == ({"role": "system", "content": "Be a critic."}, (448, 448))
    assert "in topawr's words" not in capsys.readouterr().err
    assert not Path("ran").exists()


def test_vlacs_published_checkpoint_is_not_loaded_because_that_would_run_its_code(clip):
    with pytest.raises(TopawrError, match=r"(?s)running its authors' code.*vllm serve"):
        topawr.score(clip, TASK, reward="vlac")


def qwen3(folder, answers):
    random_qwen.save(folder)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.tokenizer.add_tokens(answers)
    return processor, random_qwen.model(processor.tokenizer)


def qwen2_5(folder, answers):
    tokens = random_qwen.tokenizer(" True")
    tokens.add_tokens(answers)
    parts = transformers.Qwen2VLImageProcessor(), tokens, transformers.Qwen2VLVideoProcessor()
    rope = {"rope_type": "default", "rope_theta": 1000.0, "mrope_section": [4, 2, 2]}
    vision = {"depth": 2, "hidden_size": 16, "intermediate_size": 24, "num_heads": 2, "out_hidden_size": 32}
    names = {"image": "image_pad", "video": "video_pad", "vision_start": "vision_start", "vision_end": "vision_end"}
    config = transformers.Qwen2_5_VLConfig(
        text_config=TEXT | {"vocab_size": len(tokens), "rope_parameters": rope},
        vision_config=vision | {"fullatt_block_indexes": [1]},
        **{f"{key}_token_id": tokens.convert_tokens_to_ids(f"<|{name}|>") for key, name in names.items()},
    )
    return transformers.Qwen2_5_VLProcessor(*parts, chat_template=random_qwen.TEMPLATE), random_qwen.randomised(config)


def internvl(folder, answers):
    marks = {"start_image_token": "<img>", "end_image_token": "</img>", "context_image_token": "<IMG_CONTEXT>"}
    marks |= {"video_token": "<video>"}
    core = random_qwen.tokenizer(" True", ["<|pad|>", "<|im_start|>", "<|im_end|>", *marks.values()]).backend_tokenizer
    tokens = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|im_end|>", pad_token="<|pad|>", extra_special_tokens=marks
    )
    tokens.add_tokens(answers)
    template = random_qwen.TEMPLATE.replace(
        "<|vision_start|><|{{ part.type }}_pad|><|vision_end|>",
        "{{ '<video>' if part.type == 'video' else '<IMG_CONTEXT>' }}",
    )
    size = {"height": 56, "width": 56}
    pictures, video = (
        transformers.GotOcr2ImageProcessor(size=size, max_patches=1),
        transformers.InternVLVideoProcessor(size=size),
    )
    config = transformers.InternVLConfig(
        vision_config=VISION | {"image_size": 56},
        text_config=transformers.LlamaConfig(**TEXT, vocab_size=len(tokens)),
        image_token_id=tokens.convert_tokens_to_ids("<IMG_CONTEXT>"),
        image_seq_length=4,
    )
    return transformers.InternVLProcessor(pictures, tokens, video, 4, template), random_qwen.randomised(config)


@pytest.mark.parametrize(
    ("name", "make", "answer", "final"),
    [
        ("roboreward", qwen3, "ANSWER: 4", 0.75),
        ("robodopamine", qwen2_5, "<score>+10%</score>", ((1 - 0.9**2) + 0.1 + 1.1) / 3),
        ("vlac", internvl, "+12.5", 1 - 0.875**2),
        ("progresslm", qwen2_5, "<ref>2</ref><score>30%</score>", 0.3),
        ("r2vlm", qwen2_5, "<think>Begun.</think><answer>40</answer>", 0.4),
    ],
)
def test_it_runs_on_a_random_model_of_its_architecture(name, make, answer, final, clips, tmp_path):
    """Random weights would never write the answer, so that is one token, and the generation settings favour it."""
    processor, made = make(tmp_path / "model", [answer])
    token, end = processor.tokenizer.convert_tokens_to_ids([answer, "<|im_end|>"])
    made.generation_config.sequence_bias = [[[token], 100.0], [[token, end], 200.0]]
    made.generation_config.eos_token_id, made.generation_config._from_model_config = end, False
    for part in (processor, made):
        part.save_pretrained(tmp_path / "model")
    result = topawr.relabel(clips, reward=name, model=tmp_path / "model", episodes="1,2", fps=0.5, check=False)
    assert read_labels(result.path).measurements[1].values["estimate"][-1] == pytest.approx(final)


def test_a_model_that_does_not_answer_in_the_form_gets_no_labels(qwen, clip):
    with pytest.raises(TopawrError, match=r"(?s)no usable answer in 3 attempts.*own checkpoint"):
        topawr.score(clip, TASK, reward="vlac", model=qwen)


def of_a_step(video):
    """It knows the two STEPS, and no other."""
    at = square_at(video.frames)
    return {STEPS[0]: 2 * at, STEPS[1]: 2 * at - 1}.get(video.task, 0 * at).clip(0, 1)


def test_self_chaining_around_a_function_needs_no_vlm_and_passes_the_negatives(clips):
    def progress(number, steps):
        return topawr.score(clips / f"{number}.mp4", TASK, reward=Around(of_a_step), subtasks=steps).progress

    np.testing.assert_allclose(progress(1, STEPS), np.linspace(0, 1, 9), atol=0.03)
    assert progress(0, STEPS)[-1] == pytest.approx(0.5, abs=0.03)  # it stops early
    assert progress(1, [*STEPS, "Paint it."])[-1] == pytest.approx(2 / 3)
    assert max(progress(1, ["Paint it.", *STEPS])) == 0


def test_a_step_that_looks_done_from_its_start_is_not_counted_twice(clips):
    result = topawr.score(clips / "0.mp4", TASK, reward=Around(of_a_step), subtasks=[STEPS[0]] * 2)
    assert [step["end"] for step in result.notes["steps"]] == [2, None]
    assert result.progress[-1] == 0.5


@pytest.mark.parametrize(("verdict", "ends"), [("Yes.", [2, 4]), ("no", [None, None])])
def test_the_full_loop_plans_with_the_vlm_and_moves_on_only_past_its_verifier(verdict, ends, clip, model):
    def reply(text, pictures, form):
        return filled(form, [verdict] if "Answer" in form.labels else re.findall("step is: (.*)", text) or STEPS)

    model.reply = reply
    result = topawr.score(clip, TASK, reward=Around(of_a_step))
    assert [step["end"] for step in result.notes["steps"]] == ends
    assert result.progress[-1] == 1 if ends[0] else result.progress[-1] < 0.5


def test_compass_around_a_published_model_gives_each_step_its_part_of_the_demonstration(server, clips):
    name = "compass+robodopamine"
    (found,) = topawr.audit(
        clips, reward=name, model="robodopamine", server=server.url, subtasks=STEPS, episodes="1,2"
    ).findings
    measurement = read_labels(found.labels).measurements[1]
    np.testing.assert_allclose(measurement.values["estimate"], np.linspace(0, 1, 9), atol=0.05)
    assert [step["end"] for step in measurement.notes["steps"]] == [2, 4]
    gains = [found.gain[video].mean for video in ("real", "frozen", "cut")]
    assert gains == pytest.approx([1, 0, (4 / 8 + 3 / 8) / 2], abs=0.01)  # episode 2 starts one frame late


@pytest.mark.parametrize("name", ["fitted", "scores:mine", "compass", "topreward+graph"])
def test_compass_refuses_a_reward_that_reads_no_instruction(name, clips):
    with pytest.raises(TopawrError, match="cannot score one step"):
        topawr.relabel(clips, reward=f"compass+{name}")
