"""The plan, the log and the rollouts after a kill, a full disk, or a person's editing."""

import json
import os
import signal
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lerobot.datasets import LeRobotDataset

import topawr
from tests import child
from topawr.data.dataset import open_dataset
from topawr.data.demos import ENVIRONMENT, read_columns
from topawr.data.writer import DatasetWriter
from topawr.sim.tasks import TASKS
from topawr.sim.world import World, trial_layout
from topawr.support.errors import TopawrError
from topawr.trials.plan import Conditions, open_log, read_log
from topawr.trials.trials import Trial

FILE = Path("log/trials.jsonl")


def opened(folder=FILE.parent):
    return open_log(Conditions("sim", ["a"], "scene", ["grasped"], 1.0, 0), [Path()], 3, False, folder)


def line(position, outcome, **more):
    return json.dumps(asdict(Trial(position, 0, outcome)) | more)


def read(*lines):
    opened().save_plan()
    FILE.write_text("\n".join(lines))
    return [(trial.position, trial.outcome) for trial in opened().trials]


def test_the_log_survives_a_torn_line_and_says_what_a_full_disk_would_lose(capsys):
    read(line(0, "success"), '{"position": 1, "pol')
    opened().add(Trial(1, 0, "failure"))
    log = opened()
    assert log.remaining() == [(2, 0)]

    FILE.unlink()
    FILE.symlink_to("/dev/full")
    log.add(Trial(2, 0, "success"))
    assert not log.intact
    assert '"position": 2' in capsys.readouterr().err


def test_an_amendment_after_a_torn_line_changes_no_other_trial():
    lines = line(0, "success"), line(1, "repeat")[:30], line(1, "failure", amends=True)
    assert read(*lines) == [(0, "success"), (1, "failure")]


def test_copied_lines_count_once_but_two_redos_that_are_alike_count_twice(capsys):
    lines = line(0, "repeat"), line(0, "repeat"), line(0, "success"), line(1, "repeat"), line(1, "failure", amends=True)
    assert read(*lines, *lines) == read(*lines) == [(0, "repeat"), (0, "repeat"), (0, "success"), (1, "failure")]
    assert "Line 6 of" in capsys.readouterr().err


def test_two_outcomes_for_one_trial_are_refused():
    with pytest.raises(TopawrError, match="Lines 1 and 3"):
        read(line(0, "success"), line(1, "success"), line(0, "failure"))


def test_a_line_as_a_person_types_it_counts():
    assert read('\ufeff{"policy": 0, "position": 2.0, "outcome": " Success"}\r', "", line(0, "FAILURE")) == [
        (2, "success"),
        (0, "failure"),
    ]


@pytest.mark.parametrize(
    "wrong",
    [
        {"position": 99},
        {"position": -1},
        {"position": "1"},
        {"position": True},
        {"policy": 1},
        {"outcome": "sucess"},
        {"stage": 2},
        {"seconds": None},
        {"ticks": 1.5},
        {"episode": "a"},
        {"vlm_success": "no"},
    ],
    ids=str,
)
def test_a_line_that_cannot_be_true_is_named_and_not_counted(wrong, capsys):
    assert read(line(0, "success"), json.dumps(json.loads(line(1, "success")) | wrong)) == [(0, "success")]
    assert "Line 2 of" in capsys.readouterr().err


def test_an_episode_number_that_the_first_release_gave_twice_belongs_to_the_later_trial():
    read(line(0, "success", episode=0), line(1, "success", episode=1), line(2, "success", episode=1))
    assert [trial.episode for trial in opened().trials] == [0, None, 1]


def test_no_copying_reordering_or_junk_changes_what_is_counted():
    log = opened()
    log.save_plan()
    for trial in (
        Trial(0, 0, "repeat"),
        Trial(0, 0, "repeat"),
        Trial(0, 0, "success", episode=0),
        Trial(1, 0, "repeat"),
    ):
        log.add(trial)
    log.amend(Trial(1, 0, "failure", stage=1))
    log.add(Trial(2, 0, "failure", episode=1))
    log.forget_episodes_from(1)
    lines = FILE.read_bytes().splitlines()
    cut = st.builds(lambda text, end: text[:end], st.sampled_from(lines), st.integers(0, 100))

    @settings(derandomize=True, deadline=None, database=None, max_examples=25)
    @given(st.lists(st.sampled_from(lines) | cut | st.binary()).flatmap(lambda more: st.permutations(lines + more)))
    def check(damaged):
        FILE.write_bytes(b"\r\n".join(damaged))
        assert read_log(FILE.parent).trials == log.trials

    check()


@pytest.mark.parametrize("out", [FILE.parent, None])
def test_a_plan_that_was_killed_while_it_was_saved_blocks_nothing(out):
    folder = opened(out).folder
    folder.mkdir(parents=True)
    (folder / ".plan.json.0a1b2c3d.tmp").write_text('{"format_ver')
    assert opened(out).folder == folder
    assert not any(folder.iterdir())


@pytest.mark.parametrize("wrong", [{"trials": 2}, {"order": [[0], [0], [1]]}, {"paths": []}], ids=str)
def test_a_damaged_plan_is_refused(wrong):
    opened().save_plan()
    plan = FILE.with_name("plan.json")
    plan.write_text(json.dumps(json.loads(plan.read_text()) | wrong))
    with pytest.raises(TopawrError, match="is damaged"):
        read_log(FILE.parent)


def _die_while_saving(episode, method):
    """In the recorder's thread, once that episode's trial is in the log."""
    original, calls = getattr(DatasetWriter, method), []

    def dying(*arguments, **options):
        calls.append(1)
        if len(calls) > episode:
            child.wait_until(lambda: FILE.exists() and FILE.read_text().count("\n") > episode)
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*arguments, **options)

    setattr(DatasetWriter, method, dying)


@pytest.mark.parametrize(("episode", "method"), [(0, "_write_list"), (1, "add"), (2, "_write_list")])
def test_after_a_kill_each_trial_has_its_own_recording_or_none(episode, method, state_policy, cli):
    words = ["eval", "--robot", "sim", "--policy", state_policy, "--trials", 3, "--time-limit", 0.2, "--out", "log"]
    with child.Command(*words, before=partial(_die_while_saving, episode, method)) as killed:
        assert killed.wait() == -signal.SIGKILL, killed.errors
    assert cli(*words).exit_code == 0
    trials, rollouts = read_log(FILE.parent).trials, open_dataset("log/rollouts")
    assert [trial.episode for trial in trials] == [*[0, 1][:episode], None, *[0, 1][episode:]]
    world = World(TASKS["pick_cube"])
    for trial in (trial for trial in trials if trial.episode is not None):
        world.reset(trial_layout(0, trial.position))
        first = read_columns(rollouts.episodes[trial.episode], [ENVIRONMENT])[ENVIRONMENT][0]
        np.testing.assert_array_equal(first, world.environment_state)
    stock = LeRobotDataset("a/b", root="log/rollouts", video_backend="pyav")
    assert (len(stock), stock[7]["episode_index"], stock.meta.stats["action"]["count"]) == (8, 1, 8)


def test_counts_that_could_never_finish_are_refused_at_once():
    for call, limit in [
        (partial(topawr.evaluate, "sim", 10**9), "1 to 10,000"),
        (partial(topawr.evaluate, "sim", time_limit=1e9), "up to 3600"),
        (partial(topawr.sim_record, episodes=10**9), "1 to 10,000"),
    ]:
        with pytest.raises(TopawrError, match=limit):
            call()
