"""Simulated trials of scripted stand-ins for a policy, each of which fails in a known way."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import topawr
from topawr.data.dataset import open_dataset
from topawr.data.demos import ENVIRONMENT, read_columns
from topawr.demonstrating.guides import Hint, LackingStarts
from topawr.demonstrating.simulated import sighting_of
from topawr.diagnosis import stages
from topawr.policies.card import read_card
from topawr.policies.checkpoint import checkpoint_folder
from topawr.sim import camera, world
from topawr.sim.demonstrator import Demonstrator
from topawr.sim.placing import put_objects
from topawr.sim.tasks import TASKS
from topawr.trials.robots.robot import Robot

# Metres. No demonstration begins in this band of the table.
BAND = -0.115, -0.055


def in_band(cube):
    return BAND[0] < cube[1] < BAND[1]


@pytest.fixture(scope="module")
def policy(made_once):
    """It has learned nothing, but its card names demonstrations with a planted gap."""
    place = world.World.place_objects

    def outside(self, rng):
        place(self, rng)
        while in_band(self.cube):
            place(self, rng)

    def make(folder):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(world.World, "place_objects", outside)
            topawr.sim_record("pick_cube", 20, folder / "demos", scene="clean", area="wide", mix={"clean": 1}, fps=5)
        data = {"repo_id": folder / "demos"}
        topawr.train("awr_sim_fast", "weighting.method=uniform", dataset=data, steps=1, output_dir=folder / "run")

    return made_once("gap", make) / "run"


class Scripted:
    """A driver. `script(demonstrator, position)` yields a trial's goals."""

    is_replanning = False

    def __init__(self, script):
        self._script = script

    def start(self, stations):
        people = {n: Demonstrator(station._world, 5, np.random.default_rng(n)) for n, station in stations.items()}
        self._goals = {n: self._script(person, n) for n, person in people.items()}

    def looks(self, position):
        return False

    def goals(self, seen):
        return {position: next(self._goals[position], None) for position in seen}


@pytest.fixture
def trials(policy, monkeypatch):
    def run(script, count, policy=policy, **options):
        monkeypatch.setattr(Robot, "get_ready", lambda robot, lineup: [Scripted(script)])
        return topawr.evaluate("sim", count, policy, **{"time_limit": 8} | options)

    return run


def misses(person):
    yield from person._grasp(np.array([0, 0.05, 0]))


def test_the_map_points_to_a_gap_that_was_planted_in_the_demonstrations(trials):
    result = trials(lambda person, _: misses(person) if in_band(person._world.cube) else person.perform("clean"), 12)
    (diagnosis,) = result.failures
    assert list(diagnosis.stages) == [stages.MISSED]
    assert (diagnosis.remedy, len(diagnosis.demonstrations)) == ("demonstrations", 20)
    table = world.World(TASKS["pick_cube"], "wide")
    put_objects(table, sighting_of(Hint(ring=(diagnosis.gap.x, diagnosis.gap.y))), np.random.default_rng(0))
    assert in_band(table.cube)
    assert result.maps[0].stat().st_size > 10_000
    assert f"topawr record --robot sim --where {result.output_dir}" in result.next_command
    assert len(result.summary().splitlines()) <= 8


def test_with_nothing_to_go_by_a_recording_steers_into_that_gap(policy):
    root = policy.with_name("demos")
    hint, table = LackingStarts(root).hint(20), world.World(TASKS["pick_cube"], "wide")
    put_objects(table, sighting_of(hint), np.random.default_rng(0))
    assert in_band(table.cube)
    assert LackingStarts(root).hint(21).ring is None  # so that the operator can also widen the area
    assert not any(in_band(read_columns(x, [ENVIRONMENT])[ENVIRONMENT][0]) for x in open_dataset(str(root)).episodes)


def hovers(person):
    yield from person._move(person._world.cube, 0.07, 1.0, 45)


def holds_on(person):
    yield from person._grasp(np.zeros(3))


def drops(person):
    yield from holds_on(person)
    yield from person._drop()


def misplaces(person):
    yield from holds_on(person)
    yield from person._place(np.array([0, -0.04, 0]), pause=False)


WAYS = {
    stages.NEVER_MOVED: lambda person: iter(()),
    stages.NO_GRASP: hovers,
    stages.MISSED: misses,
    stages.DROPPED: drops,
    stages.HELD_ON: holds_on,
    stages.MISPLACED: misplaces,
}


def test_each_way_to_fail_gets_its_stage_and_a_video_in_the_report(trials, opened):
    result = trials(lambda person, position: list(WAYS.values())[position](person), len(WAYS))
    assert result.failures[0].stages == {stage: [number] for number, stage in enumerate(WAYS, 1)}
    page = opened(topawr.report(result.output_dir).path)
    assert page.locator(".failures figcaption b").all_inner_texts() == [f"1 {stage}" for stage in WAYS]
    assert page.locator(".failures img").evaluate("image => image.naturalWidth") == 800
    video = page.locator(".failures video").nth(3)
    video.scroll_into_view_if_needed()
    page.wait_for_function("video => video.duration > 7", arg=video.element_handle())


@pytest.mark.parametrize(("way", "remedy"), [(stages.NEVER_MOVED, "training"), (stages.HELD_ON, "take-overs")])
def test_where_the_start_does_not_matter_the_stage_chooses_the_remedy(trials, way, remedy, monkeypatch):
    monkeypatch.setattr("topawr.diagnosis.gaps.in_gaps", lambda demonstrated, places: np.zeros(len(places), bool))
    assert trials(lambda person, _: WAYS[way](person), 2, time_limit=4).failures[0].remedy == remedy


def test_a_camera_that_has_moved_comes_first(trials, monkeypatch):
    render = camera.Camera.render
    monkeypatch.setattr(camera.Camera, "render", lambda *given: np.roll(render(*given), 18, axis=1))
    result = trials(lambda person, _: iter(()), 2, time_limit=0.6)
    assert (result.failures[0].remedy, result.failures[0].trials) == ("camera", [])
    assert result.next_command.startswith("topawr eval")


def test_without_the_demonstrations_it_shows_the_first_frames(trials, policy, cli):
    moved = shutil.copytree(checkpoint_folder(policy), Path("policy"))
    replace(read_card(moved), root="gone").save(moved)
    result = trials(lambda person, _: iter(()), 2, moved, time_limit=0.6, out="trials")
    assert (result.failures[0].stages, result.failures[0].trials) == ({stages.NEVER_MOVED: [1, 2]}, [])
    assert result.maps[0].is_file()
    assert "How the trials began" in topawr.report("trials").path.read_text("utf-8")
    again = cli("eval", "--robot", "sim", "--trials", 2, "--policy", moved, "--time-limit", 0.6, "--json")
    assert json.loads(again.stdout)["failures"][0]["remedy"] == "training"
