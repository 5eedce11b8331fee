"""The realistic scene: its operator, sensors and drawing, its recordings, and trials in it."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from lerobot.datasets import LeRobotDataset

import topawr
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE, load_demos
from topawr.data.so_arm import GRIPPER, STEPS_PER_DEGREE
from topawr.hardware import cameras
from topawr.policies.card import describe
from topawr.policies.entrants import common_card, load_entrant
from topawr.sim import camera, recording
from topawr.sim.camera import KEY, WRIST_KEY
from topawr.sim.demonstrator import FAILURES, FLAW_MIX
from topawr.sim.person import Person
from topawr.sim.raster import Rasteriser
from topawr.sim.remote import RemoteScene
from topawr.sim.room import Light, Nudge
from topawr.sim.sensors import RealisticSensors
from topawr.sim.tasks import TASKS
from topawr.sim.truth import Referee, read_truth
from topawr.sim.world import START_POSE, World
from topawr.support.errors import TopawrError
from topawr.trials.robots.simulator import SimStation

FPS = 10


@pytest.fixture(scope="module")
def realistic(made_once):
    mix = {"clean": 2, "fail": 1}
    return made_once("realistic", lambda folder: topawr.sim_record("pick_cube", 3, folder, seed=1, fps=FPS, mix=mix))


@pytest.fixture(scope="module")
def two_camera_policy(made_once, realistic):
    options = {"dataset": {"repo_id": realistic}, "steps": 2}
    return made_once(
        "two", lambda out: topawr.train("awr_sim_camera", "weighting.method=uniform", output_dir=out, **options)
    )


def performance(world, flaw, seed):
    """Yields the operator's goals as the world follows them."""
    rng = np.random.default_rng(seed)
    world.reset(rng)
    for goal in Person(world, 20, rng).perform(flaw):
        world.step(goal, 1 / 20)
        yield goal


def red(picture):
    return picture[..., 0] > 3 * picture[..., 1].astype(int) + 20


def centre(mask):
    return np.argwhere(mask).mean(axis=0)


@pytest.mark.parametrize("task", TASKS)
def test_the_person_succeeds_unless_meant_to_fail_and_always_returns_home(task):
    world = World(TASKS[task])
    for flaw in FLAW_MIX:
        for seed in range(2):
            referee = None
            for _ in performance(world, flaw, seed):
                referee = referee or Referee(world)
                referee.watch()
            assert referee.success == (flaw != "fail")
            assert np.abs(world.pose - START_POSE).max() < 6


def test_the_person_idles_at_both_ends_trembles_and_varies_in_speed():
    world, heads, tails, busy = World(TASKS["pick_cube"]), [], [], []
    for seed in range(12):
        goals = np.array(list(performance(world, "clean", seed)))
        heads.append(np.argmax(np.abs(goals - goals[0]).max(axis=1) > 2) / 20)
        tails.append(np.argmax(np.abs(goals - goals[-1]).max(axis=1)[::-1] > 2) / 20)
        busy.append(len(goals) / 20 - heads[-1] - tails[-1])
        assert np.diff(goals, axis=0).any(axis=1).mean() > 0.95
    for seconds in (heads, tails):
        assert min(seconds) < 1 < 2 < max(seconds) < 3.4
    assert max(busy) > 1.3 * min(busy)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", [camera.NAME, camera.WRIST_NAME])
def test_the_rasteriser_shows_the_same_shapes_as_mujocos_rays(task, name, monkeypatch):
    world = World(TASKS[task])
    rasteriser = Rasteriser(world.model)
    mount = world.model.camera(name)
    monkeypatch.setattr(camera, "NAME", name)
    for tick, _ in enumerate(performance(world, "drop", 0)):
        if tick % 40 == 0 and tick < 300:
            drawn = rasteriser.draw(world.data, Light(), {name: Nudge()})[name]
            # The ray caster knows only fixed cameras, so it is shown where this one is now.
            pos, quat = mount.pos.copy(), mount.quat.copy()
            mount.pos = world.data.camera(name).xpos
            camera.mujoco.mju_mat2Quat(mount.quat, world.data.camera(name).xmat)
            cast = camera.Camera(world).render(world.data)
            mount.pos, mount.quat = pos, quat
            # The table and the sky differ on purpose, and only they are pale.
            vivid, also = (cv2.cvtColor(x, cv2.COLOR_RGB2HSV)[..., 1] > 128 for x in (drawn, cast))
            assert vivid.sum() > 500
            assert (vivid != also).mean() < 0.002
            # A shadow on the green target is the other difference.
            arm_or_cube = vivid & also & (cast[..., 0] > cast[..., 1])
            assert (np.abs(drawn.astype(int) - cast).max(axis=-1)[arm_or_cube] > 2).mean() < 0.01


def test_the_wrist_camera_tells_a_full_hand_from_an_empty_one():
    world = World(TASKS["pick_cube"])
    sensors, full, empty = RealisticSensors(world), [], []
    for tick, _ in enumerate(performance(world, "miss", 0)):
        if tick % 4 == 0 and world.hand[2] > 0.06 and (world.fingers_on_cube == 2 or world.pose[GRIPPER] < 10):
            area = red(sensors.pictures(world.data, [WRIST_KEY])[WRIST_KEY]).sum()
            (full if world.fingers_on_cube == 2 else empty).append(area)
    assert min(full) > 1.5 * max(empty)


def test_the_light_changes_with_each_episode_and_a_nudge_stays():
    world = World(TASKS["pick_cube"])
    world.reset(np.random.default_rng(0))
    sensors, pictures = RealisticSensors(world), []
    for episode in range(8):
        sensors.reset(np.random.default_rng(episode), nudged=episode == 4)
        pictures.append(sensors.pictures(world.data, [KEY])[KEY])
    colours = np.mean(pictures, axis=(1, 2))
    assert colours.sum(axis=1).max() > 1.2 * colours.sum(axis=1).min()
    assert np.ptp(colours[:, 0] / colours[:, 2]) > 0.1
    jumps = np.linalg.norm(np.diff([centre(red(picture)) for picture in pictures], axis=0), axis=1)
    assert np.flatnonzero(jumps > 1).tolist() == [3]
    assert jumps.max() < 15


def test_two_looks_at_a_still_scene_differ_by_noise():
    world = World(TASKS["pick_cube"])
    world.reset(np.random.default_rng(0))
    sensors = RealisticSensors(world)
    first, second = (sensors.pictures(world.data, [KEY])[KEY].astype(int) for _ in range(2))
    assert 3 < (first - second).std() < 8
    readings = np.array([sensors.joints(world.pose) for _ in range(200)])
    assert 0.02 < (readings - world.pose).std() < 0.15
    np.testing.assert_allclose(readings * STEPS_PER_DEGREE, (readings * STEPS_PER_DEGREE).round())


def test_the_default_recording_has_two_cameras_and_says_how_an_episode_failed(realistic, recorded):
    dataset, truth = open_dataset(str(realistic)), read_truth(realistic)
    assert (dataset.cameras, dataset.scene) == ([KEY, WRIST_KEY], "realistic")
    assert (open_dataset(str(recorded)).cameras, open_dataset(str(recorded)).scene) == ([KEY], "clean")
    assert [len(truth[n]["progress"]) for n in range(3)] == [episode.length for episode in dataset.episodes]
    assert sorted(row["success"] for row in truth.values()) == [False, True, True]
    for row in truth.values():
        assert row["failure"] in ([None] if row["success"] else FAILURES)


def test_lerobot_reads_what_was_written_even_after_ctrl_c(tmp_path, monkeypatch):
    episodes, simulate = [], recording._episode

    def watched(*arguments):
        if len(episodes) == 3:
            raise KeyboardInterrupt
        frames, truth = simulate(*arguments)
        episodes.append(frames)
        return frames, truth

    monkeypatch.setattr(recording, "_episode", watched)
    with pytest.raises(KeyboardInterrupt):
        topawr.sim_record("pick_cube", 5, tmp_path / "cut", fps=5)
    dataset = LeRobotDataset("me/cut", root=tmp_path / "cut", video_backend="pyav")
    frames = [frame for episode in episodes for frame in episode]
    assert len(dataset) == len(frames)
    for index in range(0, len(frames), 7):
        read = dataset[index]
        np.testing.assert_array_equal(read[ACTION], frames[index][ACTION])
        picture = 255 * read[WRIST_KEY].permute(1, 2, 0).numpy()
        assert np.abs(picture - frames[index][WRIST_KEY]).mean() < 5
    mean = np.mean([frame[KEY] for frame in frames], axis=(0, 1, 2)) / 255
    np.testing.assert_allclose(dataset.meta.stats[KEY]["mean"].ravel(), mean, atol=0.01)
    demos, _ = load_demos(ours := open_dataset(str(tmp_path / "cut")), ours.episodes, [STATE, KEY])
    np.testing.assert_array_equal(demos[2].columns[STATE], [frame[STATE] for frame in episodes[2]])


def test_an_unknown_scene_is_refused(cli):
    assert "realistic" in cli("sim", "record", "--scene", "realistc").output


def test_a_starting_position_looks_the_same_to_every_policy_and_only_wanted_cameras_are_drawn(two_camera_policy):
    card = load_entrant(two_camera_policy).card

    def first_look(station, position):
        station.prepare(position)
        return station.observe()

    both, front = SimStation(card, 0, [KEY, WRIST_KEY]), SimStation(card, 0, [KEY])
    another, one, same = first_look(both, 2), first_look(both, 1), first_look(front, 1)
    assert one.keys() - same.keys() == {WRIST_KEY}
    for key in same:
        np.testing.assert_array_equal(one[key], same[key])
    assert np.abs(one[KEY].mean(axis=(0, 1)) - another[KEY].mean(axis=(0, 1))).max() > 3
    with pytest.raises(TopawrError, match="clean scene has no camera"):
        SimStation(replace(card, scene="clean"), 0, [WRIST_KEY])


def test_policies_from_both_scenes_are_compared_in_the_realistic_one(camera_policy, two_camera_policy, capsys):
    old, new = load_entrant(camera_policy), load_entrant(two_camera_policy)
    assert (old.card.scene, new.card.scene) == ("clean", "realistic")
    assert common_card([old, replace(new, card=replace(new.card, fps=old.card.fps))]).scene == "realistic"
    assert "clean scene" in capsys.readouterr().err


@pytest.mark.parametrize("where", ["sim", "virtual arm"])
def test_a_two_camera_policy_runs_and_its_rollouts_have_both_cameras(where, two_camera_policy, request):
    robot = "sim" if where == "sim" else request.getfixturevalue("arm").profile
    result = topawr.evaluate(robot, 1, two_camera_policy, judge="scene", yes=True, time_limit=2, out="trials")
    assert result.policies[0].trials == 1
    assert open_dataset("trials/rollouts").cameras == [KEY, WRIST_KEY]


def test_the_virtual_arm_takes_on_the_scene_that_a_trial_asks_for(arm):
    profile = yaml.safe_load(arm.profile.read_text())
    remote = RemoteScene(profile["scene"])
    with cameras.opened(KEY, profile["cameras"]["front"], None) as front:
        for scene in ("realistic", "clean"):
            remote.reset(0, 0, scene)
            for _ in range(5):  # those that were on their way
                front.async_read(5000)
            first, second = (front.async_read(5000).astype(int) for _ in range(2))
            assert ((first != second).mean() > 0.5) == (scene == "realistic")
    remote.close()


def test_trials_start_where_the_recording_did_in_the_simulator_and_on_the_virtual_arm(realistic, arm):
    wide = topawr.sim_record("pick_cube", 1, "wide", fps=5, mix={"clean": 1}, area="wide")
    assert (wide.successes, len(LeRobotDataset("local/wide", wide.root, video_backend="pyav")) > 0) == (1, True)
    remote, spans = RemoteScene(yaml.safe_load(arm.profile.read_text())["scene"]), []
    for folder in (wide.root, realistic):
        dataset = open_dataset(str(folder))
        card = describe(dataset, load_demos(dataset, dataset.episodes, [STATE, ACTION])[0])
        station, starts = SimStation(card, 0, []), []
        for position in range(60):
            station.prepare(position)
            starts.append(station.observe()[ENVIRONMENT][[0, 1, 4, 5]])
        remote.reset(0, 59, card.scene, card.area)
        np.testing.assert_allclose(arm.world.target[:2], starts[-1][2:], atol=1e-6)
        spans.append(np.ptp(starts, axis=0))
    remote.close()
    np.testing.assert_allclose(spans, [[0.11, 0.16, 0.09, 0.08], [0.06, 0.08, 0.03, 0.03]], rtol=0.1)


def test_a_plan_for_a_clean_policy_on_the_virtual_arm_names_only_the_front_camera(arm, camera_policy, tmp_path):
    """So that a plan which an arm with one camera began can be continued."""
    topawr.evaluate(arm.profile, 1, camera_policy, judge="scene", yes=True, time_limit=0.2, record=False, out="trials")
    setup = json.loads((tmp_path / "trials/plan.json").read_text())["conditions"]["setup"]
    assert json.loads(setup)[0] == ["front"]
