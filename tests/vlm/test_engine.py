from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from lerobot.rewards.topreward import configuration_topreward as stock
from lerobot.rewards.topreward.modeling_topreward import TOPRewardModel
from lerobot.rewards.topreward.processor_topreward import make_topreward_pre_post_processors

from benchmarks import random_qwen, reference
from topawr.data.dataset import open_dataset
from topawr.rewards.questions import ANSWERS, PROMPT
from topawr.sim.camera import KEY
from topawr.support.errors import MemoryFullError, TopawrError
from topawr.vlm.default import CPU_MODEL, default_model, free_bytes
from topawr.vlm.engine import Batching, Engine
from topawr.vlm.loading import ModelSource, find_model
from topawr.vlm.smolvlm import HEADER

TASK = "Pick up the cube."
QUESTION = PROMPT.format(task=TASK)
# Uneven, and past a minute, so that timestamps are really tested.
INDICES, FPS = [0, 15, 30, 47, 300, 315, 1900, 1915], 30


@pytest.fixture(scope="module")
def frames(recorded):
    return open_dataset(str(recorded)).episodes[0].footage(KEY).read(range(0, 96, 12))


@pytest.fixture(scope="module")
def smol():
    return find_model(CPU_MODEL, "cpu").load()


def one_pass(engine, frames, indices=INDICES, fps=FPS):
    times = [index / fps for index in indices[: len(frames)]]
    return engine.logprobs(frames, times, QUESTION, ANSWERS, [range(len(frames))])[0]


@pytest.mark.parametrize("moe", [False, True], ids=["dense", "moe"])
def test_qwen_one_pass_equals_separate_forwards(moe, frames, tmp_path):
    engine = find_model(random_qwen.save(tmp_path / "model", moe), "cpu").load()
    expected = reference.logprobs(engine.family, frames, INDICES, FPS, QUESTION, ANSWERS)
    assert np.ptp(expected[:, 0]) > 0.05
    np.testing.assert_allclose(one_pass(engine, frames), expected, atol=1e-4, rtol=0)


def test_smolvlm_one_pass_equals_separate_forwards(frames):
    smol = find_model(CPU_MODEL, "cpu").load(frame_size=256)  # a quarter of the work; the next test is at full size
    expected = reference.logprobs(smol.family, frames[::3], INDICES[::3], FPS, QUESTION, ANSWERS)
    np.testing.assert_allclose(one_pass(smol, frames[::3], INDICES[::3]), expected, atol=1e-4, rtol=0)


def test_smolvlm_ids_after_the_header_are_its_own_processors(smol, frames):
    processor = smol.family.processor
    turn = [{"role": "user", "content": [{"type": "video"}, {"type": "text", "text": QUESTION}]}]
    metadata = {"fps": FPS, "frames_indices": INDICES, "total_num_frames": 1916}
    text = processor.apply_chat_template(turn, tokenize=False).split("<end_of_utterance>")[0]
    theirs = processor(text=[text], videos=[[frames]], video_metadata=[metadata], return_tensors="pt")["input_ids"][0]

    ours = smol.input_ids([index / FPS for index in INDICES], frames.shape[1:3], QUESTION)
    header = len(processor.tokenizer("<|im_start|>User: " + HEADER.rstrip())["input_ids"])
    assert len(ours) - header > 8 * 64
    assert ours[header:] == theirs[header - len(ours) :].tolist()


def test_equals_lerobots_own_scorer(qwen, frames):
    config = stock.TOPRewardConfig(vlm_name=str(qwen), device="cpu", max_frames=None, torch_dtype="float32")
    model, (prepare, _) = TOPRewardModel(config).eval(), make_topreward_pre_post_processors(config)
    video = torch.from_numpy(frames).permute(0, 3, 1, 2)[None]
    with torch.no_grad():
        batches = [prepare({config.image_key: video[:, :end], "task": TASK}) for end in (2, 4, 6, 8)]
        expected = [float(model.compute_log_probability(batch)) for batch in batches]
    ours = one_pass(find_model(qwen, "cpu").load(), frames, range(8), fps=2)[:, 0]
    np.testing.assert_allclose(ours, expected, atol=1e-4, rtol=0)


def test_prompt_is_lerobots():
    theirs = stock.DEFAULT_PROMPT_PREFIX + stock.DEFAULT_PROMPT_SUFFIX_TEMPLATE.format(instruction=TASK)
    assert QUESTION + ANSWERS[0] == theirs


@pytest.mark.parametrize("batching", [Batching(16, 32_768, 2048), Batching(3, 17, 1)], ids=["gpu", "slivers"])
def test_batching_changes_nothing(batching, qwen, frames):
    engine = find_model(qwen, "cpu").load()
    np.testing.assert_allclose(one_pass(Engine(engine.family, batching), frames), one_pass(engine, frames), atol=1e-4)


def test_bfloat16_as_on_an_accelerator_stays_close(qwen, frames):
    engine = find_model(qwen, "cpu").load()
    exact = one_pass(engine, frames)
    engine.family.model.to(torch.bfloat16)
    np.testing.assert_allclose(one_pass(engine, frames), exact, atol=0.3)


def test_a_block_is_encoded_once_and_controls_equal_their_own_videos(qwen, frames, monkeypatch):
    engine = find_model(qwen, "cpu").load()
    expected = [one_pass(engine, frames[order]) for order in ([0] * 8, slice(None, None, -1))]
    encoded, encode = [], engine.family.encode
    monkeypatch.setattr(engine.family, "encode", lambda chosen: encoded.append(len(chosen)) or encode(chosen))
    orders = [range(8), [0] * 8, range(7, -1, -1)]
    result = engine.logprobs(frames, [index / FPS for index in INDICES], QUESTION, ANSWERS, orders)
    assert sum(encoded) == 8 + 2 + 8
    np.testing.assert_allclose(result[1:], expected, atol=1e-4)


def test_an_answer_of_several_tokens_is_summed(frames, tmp_path):
    engine = find_model(random_qwen.save(tmp_path / "model", words=" True"), "cpu").load()
    tokens = engine.family.processor.tokenizer(" False")["input_ids"]
    given = reference.inputs(engine.family, frames[:2], INDICES[:2], FPS, QUESTION + " False")
    with torch.no_grad():
        table = engine.family.model(**given).logits[0, -len(tokens) - 1 : -1].log_softmax(-1)
    assert len(tokens) > 1
    assert one_pass(engine, frames)[0, 1] == pytest.approx(float(table[range(len(tokens)), tokens].sum()), abs=1e-4)


def test_large_frames_shrink_to_a_size_that_no_clip_length_changes(qwen):
    family = find_model(qwen, "cpu").load().family
    assert family.grid(480, 640) == (15, 20)
    assert family.grid(1080, 1920) == (11, 20)


@pytest.mark.parametrize(
    ("gigabytes", "name"), [(80, "8B"), (24, "8B"), (16, "4B"), (9, "2B"), (4, "SmolVLM2"), (0, "SmolVLM2")]
)
def test_the_default_model_is_the_largest_that_fits(gigabytes, name):
    assert name in default_model(gigabytes * 1e9)


@pytest.fixture
def busy_mac(monkeypatch):
    """Made up: it has 36 GB, of which other programs hold all but 13."""
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 27e9)
    monkeypatch.setattr(torch.mps, "current_allocated_memory", lambda: 0)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=13e9))
    return torch.device("mps")


def test_on_a_mac_the_memory_of_other_programs_is_not_free(busy_mac):
    assert "2B" in default_model(free_bytes(busy_mac))


def test_on_a_mac_a_model_that_cannot_fit_is_refused_before_its_download(busy_mac, monkeypatch):
    monkeypatch.setattr("topawr.vlm.loading.download_weights", None)
    with pytest.raises(MemoryFullError, match="--bits 4"):
        ModelSource("Qwen/Qwen3-VL-8B-Instruct", "", "qwen3_vl", busy_mac).load()


def test_another_family_or_a_broken_folder_is_refused(qwen, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(TopawrError, match="'bert' model"):
        find_model(tmp_path)
    (tmp_path / "config.json").write_bytes((qwen / "config.json").read_bytes())
    with pytest.raises(TopawrError, match="Cannot load the model"):
        find_model(tmp_path).load()
