"""A run resumes with what it began with, or says what is lost."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import topawr
from tests import tiny
from topawr.assess.weighting.methods import METHODS
from topawr.support.errors import TopawrError
from topawr.training import processors
from topawr.training.metrics import read_metrics
from topawr.training.record import stored_recipe

LAST, EARLIER = Path("run/checkpoints/000004"), Path("run/checkpoints/000002")


@pytest.fixture
def whole():
    """What a run learned in 4 steps. It has checkpoints at steps 2 and 4."""
    return tiny.learned(tiny.train(tiny.copy(), "output_dir=run", "dataset.validation=0.2"))


def halve(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def test_neither_new_formulas_nor_new_labels_change_a_begun_run(whole, monkeypatch):
    shutil.rmtree(LAST)
    shutil.rmtree("squares/scores")
    statistics = processors.policy_statistics
    monkeypatch.setitem(METHODS, "prune", lambda curves, *_: np.arange(sum(len(c.progress) for c in curves)))
    monkeypatch.setattr(processors, "policy_statistics", lambda demos, *others: statistics(demos[:1], *others))
    result = topawr.train(resume="run")
    assert tiny.learned(result) == whole
    assert json.loads((result.checkpoint / "topawr.json").read_text())["labels"].endswith("scores/topawr.parquet")


def test_a_baseline_that_had_not_begun_gets_the_runs_episodes_and_marks():
    topawr.mark(tiny.copy(), bad="2")
    baseline = tiny.train("squares", "output_dir=run", "baseline=true", "dataset.episodes=1-5").runs[1]
    before = tiny.learned(baseline)
    shutil.rmtree("run/baseline")
    assert tiny.learned(topawr.train(resume="run").runs[1]) == before


def test_a_changed_episode_is_named(whole):
    file = next(Path("squares").glob("data/*/*.parquet"))
    frame = pq.read_table(file).to_pandas()
    frame.at[50, "action"] = np.zeros(6, np.float32)
    frame.to_parquet(file)
    with pytest.raises(TopawrError, match=r"Episodes 2 of .* have changed"):
        topawr.train(resume="run")


def test_a_weighting_that_was_edited_in_is_refused(whole):
    recipe = Path("run/recipe.yaml")
    recipe.write_text(recipe.read_text().replace("apply: sampling", "apply: loss"))
    with pytest.raises(TopawrError, match=r"weighting in recipe\.yaml"):
        topawr.train(resume="run")


@pytest.mark.parametrize("has_checksums", [True, False])
def test_any_file_that_is_cut_short_gives_way_to_the_earlier_checkpoint(has_checksums, whole, capsys):
    names = [file.relative_to(LAST) for file in sorted(LAST.glob("*/*"))]
    assert len(names) > 10
    for name in names:
        if not has_checksums:
            (LAST / "checksums.json").unlink()
        halve(LAST / name)
        assert tiny.learned(topawr.train(resume="run")) == whole
        assert f"{name} is missing or damaged, so the run continues from step 2" in capsys.readouterr().err
    assert len(list(LAST.parent.glob("000004-damaged*"))) == len(names)


def test_overwritten_weights_are_noticed(whole):
    file = LAST / "pretrained_model/model.safetensors"
    file.write_bytes(file.read_bytes()[:-64] + b"\1" * 64)
    assert tiny.learned(topawr.train(resume="run")) == whole


def test_with_no_intact_checkpoint_nothing_is_touched_and_the_remedy_works(whole):
    for folder in (LAST, EARLIER):
        halve(folder / "training_state/optimizer_state.safetensors")
    with pytest.raises(TopawrError, match=r"(?s)no earlier checkpoint is intact.*move run/checkpoints away"):
        topawr.train(resume="run")
    assert sorted(path.name for path in LAST.parent.iterdir()) == ["000002", "000004", "last"]
    LAST.parent.rename("away")
    assert tiny.learned(topawr.train(resume="run")) == whole


def test_fine_tuning_a_checkpoint_that_is_cut_short_is_refused(whole):
    halve(LAST / "pretrained_model/model.safetensors")
    with pytest.raises(TopawrError):
        tiny.train("squares", "policy.path=run")


def test_no_part_of_a_recipe_passes_for_the_whole(whole):
    file = Path("run/recipe.yaml")
    lines = file.read_text().splitlines(keepends=True)
    for count in range(lines.index("wandb:\n") + 2):
        file.write_text("".join(lines[:count]))
        with pytest.raises(TopawrError):
            stored_recipe(file.parent)
    file.write_text("".join(lines[: lines.index("steps: 4\n")]))
    for command in (lambda: topawr.train(resume="run"), lambda: topawr.report("run")):
        with pytest.raises(TopawrError, match="is cut short"):
            command()


@pytest.mark.parametrize("name", ["weights.npy", "data.json", "recipe.yaml", "metrics.jsonl"])
def test_a_full_disk_leaves_no_half_file(name, monkeypatch):
    def filling(write):
        def half(path, content, *others, **options):
            if name in path.name and "run" in path.parts:
                write(path, content[: len(content) // 2])
                raise OSError(errno.ENOSPC, "No space left on device")
            return write(path, content, *others, **options)

        return half

    for method in ("write_text", "write_bytes"):
        monkeypatch.setattr(Path, method, filling(getattr(Path, method)))
    with pytest.raises(TopawrError, match="No space left"):
        tiny.train(tiny.copy(), "output_dir=run")
    assert not list(Path("run").glob(f"*{name}*"))


def test_a_damaged_log_costs_only_its_damaged_lines(whole):
    before, file = read_metrics(Path("run")), Path("run/metrics.jsonl")
    first, _, second, *_ = file.read_bytes().splitlines()
    file.write_bytes(b"\n".join([first, b"\xff\xfe", b"[1]", second]))
    shutil.rmtree(LAST)
    topawr.train(resume="run")
    assert read_metrics(Path("run")) == [line for line in before if line["step"] != 1]


def test_on_windows_the_link_moves_on_and_no_checkpoint_is_lost(monkeypatch):
    """Its rule is imitated: nothing can be renamed over a folder, or over a link to one."""
    replace = os.replace

    def as_on_windows(source, target):
        if Path(target).is_dir():
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    tiny.train(tiny.copy(), "output_dir=run", "steps=6", "save_every=1")
    kept = {path.name: path.resolve().name for path in LAST.parent.iterdir()}
    assert kept == {"000005": "000005", "000006": "000006", "last": "000006"}


def test_links_that_windows_or_a_copy_left_behind_are_not_written_through(whole):
    shutil.rmtree(LAST)
    (last := LAST.with_name("last")).unlink()
    shutil.copytree(EARLIER, last)
    LAST.with_name(".writing").symlink_to(EARLIER.name)
    before = (EARLIER / "pretrained_model/model.safetensors").read_bytes()
    assert tiny.learned(topawr.train(resume="run")) == whole
    assert (EARLIER / "pretrained_model/model.safetensors").read_bytes() == before
    assert last.resolve() == LAST.resolve() == LAST.absolute()
