"""The default model. There is no GPU: its memory is made up, and scripted or random models stand in for Qwen3-VL."""

import pytest
import torch

import topawr
from benchmarks import random_qwen
from tests.scripted import ScriptedVlm
from topawr.labels.file import read_labels
from topawr.support.errors import TopawrError
from topawr.vlm import default, loading
from topawr.vlm.default import Choice, choices
from topawr.vlm.local import out_of_memory

LARGE, MIDDLE, SMALL = default._ACCELERATOR_MODELS
MINUTE = [(120, 480, 640)]


@pytest.fixture
def memory(monkeypatch):
    def set_to(free, total):
        monkeypatch.setattr(default, "free_bytes", lambda device: free * 1e9)
        monkeypatch.setattr(default, "memory_bytes", lambda device: total * 1e9)

    return set_to


@pytest.fixture
def too_large(monkeypatch):
    """The models that run out of memory at their second episode."""
    names = set()

    def find(name, device, bits):
        def judge(frames, query):
            if name in names and made.asks > 1:
                raise out_of_memory(torch.device("cuda"))
            return frames.mean(axis=(1, 2, 3))[1::2]

        made = ScriptedVlm(judge=judge)
        made.name = name
        return made

    monkeypatch.setattr(loading, "find_model", find)
    return names


def test_the_need_covers_the_weights_and_the_cache_of_the_real_shape():
    with torch.device("meta"):
        model = random_qwen.model(random_qwen.tokenizer(""), "8b")
    text = model.config.text_config
    weights = 2 * sum(weight.numel() for weight in model.parameters())
    cache = 60 * 300 * text.num_hidden_layers * 2 * text.num_key_value_heads * text.head_dim * 2
    assert weights + cache + 2e9 < Choice(LARGE).need(MINUTE) < weights + cache + 4e9


@pytest.mark.parametrize(
    ("free", "videos", "expected"),
    [
        (23.3, default.USUAL, Choice(LARGE)),
        (23.3, MINUTE, Choice(MIDDLE)),
        (7.3, default.USUAL, Choice(SMALL)),
        (7.3, MINUTE, Choice(SMALL, 448)),
        (7.3, [(120, 240, 320)], Choice(SMALL)),
    ],
)
def test_a_longer_or_larger_video_takes_a_smaller_model(free, videos, expected):
    """About what is free on an L4, and on an 8 GB card beside a desktop."""
    assert next(choice for choice in choices() if choice.need(videos) <= free * 1e9) == expected


def test_the_free_memory_decides_and_a_rerun_keeps_the_model(squares, memory, too_large):
    memory(12, 24)
    assert topawr.relabel(squares, episodes="0-1").model == MIDDLE
    for free in (24, 1):
        memory(free, 24)
        again = topawr.relabel(squares, episodes="0-1")
        assert (again.model, again.measured) == (MIDDLE, [])


def test_it_steps_down_and_mixes_no_measurements(squares, memory, too_large, capsys):
    memory(24, 24)
    too_large |= {LARGE, MIDDLE}
    result = topawr.relabel(squares, episodes="0-2")
    assert (result.model, read_labels(result.path).settings.model, result.measured) == (SMALL, SMALL, [0, 1, 2])
    assert f"Beginning again with {SMALL}." in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"model": LARGE}, {"shard": "0/1"}])
def test_a_named_model_or_a_shard_stops_instead(options, squares, memory, too_large):
    memory(24, 24)
    too_large.add(LARGE)
    with pytest.raises(TopawrError, match="ran out of memory"):
        topawr.relabel(squares, episodes="0-2", **options)


def test_a_stopped_run_goes_on_with_its_model(squares, memory, too_large):
    memory(12, 24)
    too_large.add(MIDDLE)
    with pytest.raises(TopawrError):
        topawr.relabel(squares, episodes="0-1", shard="0/1")
    memory(24, 24)
    too_large.clear()
    again = topawr.relabel(squares, episodes="0-1")
    assert (again.model, again.measured) == (MIDDLE, [1])


def test_a_busy_gpu_gets_the_fitted_reward_not_a_weak_vlm(squares, memory, too_large, capsys):
    memory(2, 24)
    assert topawr.relabel(squares, episodes="0-3", check=False).reward == "fitted"
    assert "Only 2.0 GB of" in capsys.readouterr().err


def test_the_real_engine_steps_down_when_torch_runs_out(squares, qwen, memory, tmp_path, monkeypatch):
    large = str(random_qwen.save(tmp_path / "large", moe=True))
    shapes = dict(zip((large, str(qwen)), default._ACCELERATOR_MODELS.values(), strict=False))
    monkeypatch.setattr(default, "_ACCELERATOR_MODELS", shapes)
    monkeypatch.setattr("transformers.Qwen3VLMoeTextModel.forward", lambda *_, **__: torch.empty(10**15))
    memory(24, 24)
    assert topawr.score(next(squares.rglob("*.mp4")), "Push it over.").model == str(qwen)
