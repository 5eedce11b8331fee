"""A command ends in at most eight lines and one next step, and its advice can be followed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import topawr
from tests.pushing import PAUSED, STEADY, write_pushing
from tests.scripted import square_at
from topawr.assess.removals import MEANINGS, Removal
from topawr.assess.signal import check_signal
from topawr.commands.offline import OfflineResult, Score
from topawr.commands.train import TrainResult
from topawr.data.choose import Skipped
from topawr.data.doubts import warn_of_camera
from topawr.labels.findings import Finding
from topawr.labels.measurement import ESTIMATE, Measurement
from topawr.labels.readings import FROZEN, REAL, REVERSED, column
from topawr.training.run import Run

SKIPPED = [Skipped(index, f"Video {index} is missing. Restore it.") for index in range(20, 60)]


def ending(result):
    *lines, last = result.summary().splitlines()
    assert len(lines) < 8
    assert last.startswith("Next: ")
    assert not any("Next:" in line for line in lines)
    return "\n".join([*lines, last])


@pytest.fixture
def labels(tmp_path):
    root = write_pushing(tmp_path / "set", [STEADY[:45], PAUSED, STEADY, STEADY[2:], STEADY[1:]])
    return topawr.relabel(root, reward=lambda video: square_at(video.frames))


def test_the_commands_that_clean_a_recording(labels):
    for result in (labels, topawr.mark(bad="0"), topawr.export(dry_run=True), topawr.report(videos=False)):
        ending(result)

    findings = [Finding(number, f"kind_{number}", None, "It is wrong.") for number in range(12)]
    worst = replace(labels, skipped=SKIPPED, findings=findings, pushed="url", witness=Path("w"), witness_is_used=True)
    assert "Skipped episodes 20-59 (--json gives every reason). Episode 20: Video 20 is missing." in ending(worst)
    assert "Video 59" in worst.summary(verbose=True)

    removed = [Removal(n, reason, (1, 2.5) if n else None, (0, 1)) for reason in MEANINGS for n in range(9)]
    plan = replace(topawr.export(dry_run=True), removed=removed, doubts=removed, skipped=SKIPPED)
    assert "Idle: all of episode 0, and 12.0 s of 8 episodes." in ending(plan)
    assert "episode 1 at 1.0-2.5 s" in plan.summary(verbose=True)
    assert "Next: lerobot-train" in ending(replace(plan, dry_run=False, labels=labels.path, pushed="url"))


def test_a_training_run_with_everything_to_say():
    run = Run(Path("run"), Path("run/last"), "act", "prune", 1000, 0.5, 0.1, 0.2, 0.1)
    offline = OfflineResult(["run"], [Score("run", 0.5, True, ["front"])], [0], True, None)
    result = TrainResult(Path("run"), run.checkpoint, "me/set", [run, run], SKIPPED, 60, "topawr eval", "url", offline)
    assert all(words in ending(result) for words in ("start pose", "ignores the camera", "20-59", "url"))


@pytest.mark.parametrize("fitted", [False, True])
def test_the_fitted_reward_is_not_suggested_in_its_own_place(fitted):
    flat = {column(video, ESTIMATE): np.zeros(5, np.float32) for video in (REAL, FROZEN, REVERSED)}
    signal = check_signal([Measurement("", "task", 5, np.arange(5), flat) for _ in range(8)], ESTIMATE, fitted)
    assert signal.verdict == "clock"
    assert ("--reward fitted" in signal.advice, "topawr record" in signal.advice) == (not fitted, fitted)


class BlackVideo(list):
    def read(self, frames, shrink):
        return np.zeros((len(frames), 2, 2, 3))


@pytest.mark.parametrize("others", [[], ["wrist"]])
def test_another_camera_is_suggested_only_if_there_is_one(others, capsys):
    warn_of_camera("front", {0: BlackVideo(range(9))}, others)
    warning = capsys.readouterr().err
    assert ("is black" in warning, "--camera" in warning) == (True, bool(others))
