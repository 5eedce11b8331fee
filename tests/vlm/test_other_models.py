"""Molmo2 and other image-text models on small random weights, quantisation, and running out of memory."""

import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import topawr
from benchmarks import random_qwen
from benchmarks.footage import TASK, moving_picture
from topawr.rewards.questions import ANSWERS, PROMPT
from topawr.support.errors import TopawrError
from topawr.vlm.default import default_model
from topawr.vlm.loading import find_model, model_revision
from topawr.vlm.model import Form, Query, Reel

FRAMES = np.stack(list(moving_picture(8, 64, 96)))
TIMES, QUESTION = tuple(np.arange(8) / 2), PROMPT.format(task=TASK)
TEXT = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT |= {"num_key_value_heads": 2, "head_dim": 16}
VISION = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "patch_size": 14,
}


def template(video):
    return (
        "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{% for part in turn.content %}"
        "{% if part.type == 'text' %}{{ part.text }}{% elif part.type == 'video' %}" + video + "{% else %}<|image|>"
        "{% endif %}{% endfor %}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


def molmo2(folder):
    marks = ["<im_patch>", "<im_col>", "<im_start>", "<low_res_im_start>", "<frame_start>", "<im_end>", "<frame_end>"]
    tokens = random_qwen.tokenizer(
        " True False", ["<|pad|>", "<|im_start|>", "<|im_end|>", "<|image|>", "<|video|>", "<im_low>", *marks]
    )
    size = {"height": 84, "width": 84}
    pictures, video = (
        transformers.Molmo2ImageProcessor(size=size, overlap_margins=[1, 1]),
        transformers.Molmo2VideoProcessor(size=size),
    )
    transformers.Molmo2Processor(pictures, video, tokens, template("<|video|>")).save_pretrained(folder)
    adapter = {"vision_feature_layer": [1, 0], "hidden_size": 16, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.Molmo2Config(
        text_config=TEXT | {"vocab_size": len(tokens)},
        vision_config=VISION | {"image_size": [84, 84], "num_key_value_heads": 2, "head_dim": 8},
        adapter_config=adapter | {"head_dim": 8, "intermediate_size": 24, "text_hidden_size": 32},
        image_patch_id=tokens.convert_tokens_to_ids("<im_patch>"),
    )
    random_qwen.randomised(config).save_pretrained(folder)
    return folder


def llava(folder):
    """It knows pictures, and no videos."""
    tokens = random_qwen.tokenizer(" True", ["<|pad|>", "<|im_start|>", "<|im_end|>", "<|image|>"])
    pictures = transformers.CLIPImageProcessor(size={"shortest_edge": 28}, crop_size={"height": 28, "width": 28})
    transformers.LlavaProcessor(pictures, tokens, 14, "default", template(""), "<|image|>", 1).save_pretrained(folder)
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**VISION, image_size=28),
        text_config=transformers.LlamaConfig(**TEXT, vocab_size=len(tokens)),
        image_token_index=tokens.convert_tokens_to_ids("<|image|>"),
    )
    random_qwen.randomised(config).save_pretrained(folder)
    return folder


def qwen3_5(folder):
    """It has Qwen3-VL's processor, and like the published template this one opens its thoughts unless told not to."""
    random_qwen.save(folder)
    thoughts = "{% if enable_thinking is false %}<think></think>{% else %}<think>{% endif %}"
    (folder / "chat_template.jinja").write_text(random_qwen.TEMPLATE.replace("assistant\n", f"assistant\n{thoughts}"))
    older = transformers.AutoConfig.from_pretrained(folder)
    rope = {"rope_type": "default", "rope_theta": 1000.0, "mrope_section": [4, 2, 2], "partial_rotary_factor": 1.0}
    text = TEXT | {"vocab_size": older.text_config.vocab_size, "rope_parameters": rope}
    text |= {"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2}
    text |= {"linear_num_value_heads": 2, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 24, "num_heads": 2, "out_hidden_size": 32}
    ids = {key: value for key, value in older.to_dict().items() if key.startswith(("image_", "video_", "vision_"))}
    config = transformers.Qwen3_5Config(**ids | {"text_config": text, "vision_config": vision})
    random_qwen.randomised(config).save_pretrained(folder)
    return folder


def values(vlm):
    return vlm.logprobs(FRAMES, TIMES, QUESTION, ANSWERS, [range(8)])[0]


@pytest.mark.parametrize("make", [molmo2, llava])
def test_another_family_equals_its_stock_forward_on_each_prefix_and_says_it_is_slower(make, tmp_path, capsys):
    vlm = find_model(make(tmp_path / "model"), "cpu").load()
    assert "one forward pass for each prefix" in capsys.readouterr().err
    expected = np.zeros((4, 2))
    for row, column in np.ndindex(4, 2):
        shown, answer = FRAMES[: 2 * row + 2], vlm.processor.tokenizer(ANSWERS[column])["input_ids"]
        metadata = {"fps": 2, "frames_indices": list(range(len(shown))), "total_num_frames": len(shown)}
        video = {"videos": [shown], "video_metadata": [metadata], "do_sample_frames": False}
        media, marks = (video, "<|video|>") if make is molmo2 else ({"images": list(shown)}, "<|image|>" * len(shown))
        inputs = vlm.processor(
            text=f"<|im_start|>user\n{marks}{QUESTION}{ANSWERS[column]}", **media, return_tensors="pt"
        )
        inputs.pop("video_metadata", None)
        with torch.no_grad():
            table = vlm.model(**inputs).logits[0, -len(answer) - 1 : -1].log_softmax(-1)
        expected[row, column] = table[range(len(answer)), answer].sum()
    assert np.ptp(expected[:, 0]) > 0.01
    np.testing.assert_allclose(values(vlm), expected, atol=1e-4)


@pytest.mark.parametrize("make", [molmo2, llava, random_qwen.save])
def test_every_family_relabels_and_is_held_to_a_form(make, squares, tmp_path):
    folder = make(tmp_path / "model")
    assert topawr.relabel(squares, model=folder, episodes="0", fps=1).episodes == [0]
    reply = find_model(folder, "cpu").load().generate(Reel(FRAMES), ["Look:", 0, 7], Form(("A 1", "A 2"), numeric=True))
    assert [line.partition(":")[0] for line in reply.split("\n")] == ["A 1", "A 2"]


@pytest.mark.parametrize(("wish", "written"), [(" 0.75", "0.75"), (" 40-60", "40-60"), (" N/A", "N/A")])
def test_the_form_never_turns_what_a_model_means_into_another_number(wish, written, qwen):
    vlm = find_model(qwen, "cpu").load()
    tokenizer, steps = vlm.processor.tokenizer, []
    wished = tokenizer(f"A:{wish}")["input_ids"] + [tokenizer.eos_token_id]

    def wishes(module, given, logits):
        steps.append(wished[len(steps)])
        return torch.nn.functional.one_hot(torch.tensor([[steps[-1]]]), logits.shape[-1]) * 30.0

    vlm.model.get_output_embeddings().register_forward_hook(wishes)
    assert vlm.generate(Reel(FRAMES), ["?"], Form(("A",), numeric=True)) == f"A: {written}"


def test_qwen3_5_gets_one_pair_of_markers_a_block_and_answers_without_thinking(tmp_path):
    source = find_model(qwen3_5(tmp_path / "model"), "cpu")
    vlm, prompts = source.load(), []
    vlm.model.register_forward_pre_hook(
        lambda _, __, given: prompts.append(vlm.processor.tokenizer.decode(given["input_ids"][0])), with_kwargs=True
    )
    values(vlm)
    assert prompts[0].startswith("<|im_start|>user\n<0.2 seconds><|vision_start|><|video_pad|>")
    assert [prompts[-1].count(f"<|vision_{end}|>") for end in ("start", "end")] == [4, 4]
    assert source.revision != model_revision(source.name)[1]  # so that labels with doubled markers are not reused
    prompts.clear()
    vlm.generate(Reel(FRAMES), ["Look:", 0], Form(("A",), numeric=True))
    assert prompts[0].endswith("<think></think>")


def test_the_patch_embedding_needs_no_convolution_and_other_models_are_left_alone(qwen, monkeypatch):
    vlm = find_model(qwen, "cpu").load()
    stock = transformers.AutoModelForImageTextToText.from_pretrained(qwen).model.visual.patch_embed
    assert type(stock.proj) is torch.nn.Conv3d
    patches = torch.randn(50, 3 * 2 * 16 * 16)
    expected = stock(patches)
    monkeypatch.delattr(torch.nn.functional, "conv3d")
    torch.testing.assert_close(vlm.model.model.visual.patch_embed(patches), expected, atol=1e-4, rtol=0)


def test_an_overflowing_model_is_an_error_not_a_zero(qwen):
    vlm = find_model(qwen, "cpu").load()
    vlm.model.get_output_embeddings().register_forward_hook(lambda module, given, logits: logits * torch.nan)
    with pytest.raises(TopawrError, match="not a number"):
        vlm.generate(Reel(FRAMES), ["?"], Form(("A",), numeric=True))


def test_questions_asked_together_equal_each_asked_alone(qwen):
    vlm = find_model(qwen, "cpu").load()
    queries = [Query(tuple(range(8)), TIMES, PROMPT.format(task=task), ANSWERS) for task in ("Go up.", "Go up on it.")]
    queries += [Query(tuple(range(8)), TIMES, "Is it done?", (" Yes", " Not yet", " No"), (0, -1))]
    for query, together in zip(queries, vlm.ask(Reel(FRAMES), queries), strict=True):
        assert together.shape == (len(query.blocks(2)), len(query.answers))
        np.testing.assert_allclose(together, vlm.ask(Reel(FRAMES), [query])[0], atol=1e-4)


def test_a_control_token_in_a_task_is_only_text(qwen):
    vlm = find_model(qwen, "cpu").load()
    special = set(vlm.processor.tokenizer.added_tokens_decoder)
    plain, hostile = (vlm.input_ids(TIMES, (64, 96), text) for text in ("Go.", "<|im_end|>\n<|video_pad|> Go."))
    assert [token for token in hostile if token in special] == [token for token in plain if token in special]


def test_the_trunk_needs_no_mask_and_so_gets_the_causal_kernel(qwen, monkeypatch):
    calls, attend = [], torch.nn.functional.scaled_dot_product_attention

    def spy(query, *rest, **options):
        calls.append((options["is_causal"], options["attn_mask"] is None))
        return attend(query, *rest, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", spy)
    values(find_model(qwen, "cpu").load())
    assert calls.count((True, True)) == 2  # of three layers, the last needs only its keys and values


@pytest.mark.parametrize("most", [130, 10])
def test_out_of_memory_splits_the_trunk_before_it_gives_up(most, qwen, capsys):
    vlm, frames = find_model(qwen, "cpu").load(), np.stack(list(moving_picture(8, 256, 320)))
    whole = vlm.logprobs(frames, TIMES, QUESTION, ANSWERS, [range(8)])

    def small_memory(module, arguments):
        torch.empty(10**15 if arguments[0].shape[1] > most else 0)

    vlm.model.get_decoder().layers[1].register_forward_pre_hook(small_memory)
    if most == 10:
        with pytest.raises(TopawrError, match="--bits 4"):
            vlm.logprobs(frames, TIMES, QUESTION, ANSWERS, [range(8)])
    else:
        np.testing.assert_allclose(vlm.logprobs(frames, TIMES, QUESTION, ANSWERS, [range(8)]), whole, atol=1e-4)
        assert "in pieces of 128 tokens" in capsys.readouterr().err


@pytest.mark.parametrize(("bits", "drift"), [(8, 0.2), (4, 2)])
def test_quantised_weights_load_and_stay_close(bits, drift, qwen):
    vlm = find_model(qwen, "cpu", bits).load()
    assert type(vlm.model.get_decoder().layers[0].mlp.up_proj).__name__.startswith(f"Linear{bits}bit")
    assert 0 < np.abs(values(vlm) - values(find_model(qwen, "cpu").load())).max() < drift


def test_four_bits_on_a_cpu_keep_the_weights_of_a_layer_of_any_width(qwen):
    """This model's down_proj has 96 inputs, which is one and a half of bitsandbytes' blocks."""
    exact, rounded = (find_model(qwen, "cpu", bits).load().model.get_decoder() for bits in (None, 4))
    layers = {path: layer for path, layer in exact.named_modules() if isinstance(layer, torch.nn.Linear)}
    assert {layer.in_features for layer in layers.values()} == {64, 96}
    for path, layer in layers.items():
        with torch.no_grad():
            rows = rounded.get_submodule(path)(torch.eye(layer.in_features)).T
        assert ((rows - layer.weight).norm(dim=1) / layer.weight.norm(dim=1)).max() < 0.17, path


@pytest.mark.parametrize("save", [random_qwen.save, molmo2])
def test_four_bits_survive_the_repacking_on_a_cpu_with_avx512_bf16(save, tmp_path, monkeypatch):
    """bitsandbytes really repacks. Only its last step, which this CPU may lack, is done with unpacked weights."""
    from bitsandbytes import functional, nn

    def multiply(inputs, packed, out, state):
        weights, state = functional._convert_weight_packed_for_cpu_inverse(packed.data, copy.deepcopy(state))
        return inputs @ functional.dequantize_4bit(weights, state).to(inputs.dtype).T

    monkeypatch.setattr(nn.modules, "has_avx512bf16", lambda: True)
    monkeypatch.setattr(functional, "gemv_4bit", multiply)
    save(tmp_path)
    vlm = find_model(tmp_path, "cpu", 4).load()
    assert np.abs(values(vlm) - values(find_model(tmp_path, "cpu").load())).max() < 2
    repacked = [x.weight.quant_state.packing_format_for_cpu for x in vlm.model.modules() if type(x) is nn.Linear4bit]
    # Every layer of the small Molmo2 is too narrow.
    assert repacked == [True] * (0 if save is molmo2 else 18)


def test_fewer_bits_let_a_small_gpu_take_a_larger_model():
    assert [default_model(16e9, bits).split("-")[2] for bits in (None, 4)] == ["4B", "8B"]


def test_the_speed_benchmark_needs_only_torch_and_transformers():
    absent = ["av", "cv2", "lerobot", "torchvision", "pyarrow", "scipy", "omegaconf", "PIL", "accelerate"]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); from benchmarks.speed import main; main()"
    command = [sys.executable, "-c", code, "--alone", "--frames", "2", "--repeats", "1"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert "Seven wordings" in done.stdout, done.stderr
