import json
import shutil
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

import topawr
from topawr.assess.curves import progress_curves
from topawr.labels.file import read_labels
from topawr.rewards.fitting import Track
from topawr.rewards.published.graph import GraphReward
from topawr.sim.truth import TRUTH_FILE
from topawr.support.errors import TopawrError

OUT, BACK = list(range(20)), list(range(20, -1, -1))


def track(name, positions, carried, rng):
    """A one-joint arm that shows in one patch, and an object that shows in another."""
    patches = rng.normal(0, 0.05, (len(positions), 4, 2))
    patches[:, 0, 0] += positions
    patches[:, 1, 0] += 3 * np.asarray(carried)
    anchors, joints = np.arange(len(positions)), np.add(positions, rng.normal(0, 0.01, len(positions)))[:, None]
    return Track((name, "task"), anchors / 4, anchors, joints, {"top": patches})


def errand_tracks(idle=0):
    """Out to an object and back home, where the arm looks as it did at the start. It may stay there `idle`."""
    rng, home = np.random.default_rng(0), BACK + [0] * idle
    routes = {f"clean{n}": OUT for n in range(8)}
    routes |= {"pause": OUT[:10] + [10] * 15 + OUT[10:], "detour": OUT[:15] + OUT[15:8:-1] + OUT[8:]}
    tracks = {name: track(name, way + home, [0] * len(way) + [1] * len(home), rng) for name, way in routes.items()}
    return tracks | {"empty": track("empty", OUT + home, [0] * len(OUT + home), rng)}


def fit(tracks, **outcomes):
    return GraphReward().learn(list(tracks.values()), {(name, "task"): x for name, x in outcomes.items()}, {}, 0)


def distances(tracks, **outcomes):
    model = fit(tracks, **outcomes)
    return {name: model.measure(each).progress for name, each in tracks.items()}


@pytest.fixture
def errands():
    return distances(errand_tracks())


def test_distance_falls_all_the_way_even_when_the_end_looks_like_the_start(errands):
    assert (np.diff(errands["clean0"][::4]) < -0.5).all()


def test_a_stall_is_flat_and_a_mistake_goes_back(errands):
    assert np.ptp(errands["pause"][10:25]) < 0.15 * errands["pause"][0]
    assert errands["detour"][22] > errands["detour"][15] + 2


def test_going_through_the_motions_earns_little(errands):
    gains = {name: distance[0] - distance[-1] for name, distance in errands.items()}
    assert gains["empty"] < 0.5 * gains["clean0"]


@pytest.mark.parametrize("idle", [6, 40])
def test_idling_at_the_end_changes_no_episodes_gain(idle, errands):
    for name, distance in distances(errand_tracks(idle)).items():
        assert distance[0] - distance[-1] == pytest.approx(errands[name][0] - errands[name][-1], abs=1.5)
        assert np.ptp(distance[-idle:]) < 1


@pytest.mark.parametrize("positions", [[0, 0], [1, 0], [0, 1, 2, 1, 0], [0] * 30])
def test_a_rollout_that_hardly_left_home_has_made_no_progress_even_if_it_looks_like_an_ending(positions):
    short = track("short", positions, [1] * len(positions), np.random.default_rng(1))
    found = distances(errand_tracks() | {"short": short})
    assert found["short"][-1] > 0.9 * found["clean0"][0]


def test_episodes_that_never_left_home_are_no_goals_although_they_agree():
    rng = np.random.default_rng(1)
    stayed = {f"stayed{n}": track(f"stayed{n}", [0, 0], [0, 0], rng) for n in range(12)}
    goals = {name for name, _ in fit(errand_tracks() | stayed).goals}
    assert len(goals) == 4
    assert not goals & stayed.keys()


def test_a_known_success_is_a_goal_and_a_known_failure_never():
    tracks = errand_tracks()
    agreed = [name for name, _ in fit(tracks).goals]
    assert "empty" not in agreed
    assert fit(tracks, pause=1).goals == [("pause", "task")]
    goals = {name for name, _ in fit(tracks, **{agreed[0]: 0, "pause": 1}).goals}
    assert ("pause" in goals, agreed[0] in goals) == (True, False)
    assert not {name for name, _ in fit(tracks, **{agreed[0]: 0, agreed[1]: 0.5}).goals} & set(agreed[:2])
    assert fit(tracks, **dict.fromkeys(tracks, 0)).goals == []


def test_one_known_success_and_failure_show_which_endings_to_take_when_most_fail_alike():
    rng = np.random.default_rng(1)
    tracks = errand_tracks() | {f"empty{n}": track(f"empty{n}", OUT + BACK, [0] * 41, rng) for n in range(19)}
    goals = [name for name, _ in fit(tracks, clean0=1, empty=0).goals]
    assert len(goals) == 10
    assert not any(name.startswith("empty") for name in goals)


def test_the_only_goal_is_measured_like_the_other_successes():
    found = distances(errand_tracks(), clean3=1)
    np.testing.assert_allclose(found["clean3"], found["clean0"], atol=2)


def test_an_episode_is_measured_in_a_graph_without_it():
    """Only this goal ends with the object so far away. A stranger may use its frames, and it may not."""
    odd = track("odd", OUT + BACK, [0] * 20 + [3] * 21, np.random.default_rng(1))
    model = fit(errand_tracks() | {"odd": odd}, clean0=1, odd=1)
    itself, stranger = (model.measure(each).progress for each in (odd, replace(odd, key=("new", "task"))))
    assert stranger[-1] < 1 < 20 < itself[-1]


def test_on_a_recording_real_episodes_gain_more_than_their_controls(labelled):
    signal = read_labels(labelled / "scores/topawr.parquet").signal
    assert (signal["episodes"], signal["gain"]["frozen"]) == (6, 0)
    assert signal["gain"]["real"] > 2 * max(signal["gain"][name] for name in ("reversed", "cut", "frozen_picture"))


def test_on_a_recording_successes_end_above_failures(labelled):
    measurements = list(read_labels(labelled / "scores/topawr.parquet").measurements.values())
    endings = np.array([curve.progress[-1] for curve in progress_curves(measurements, "distance")])
    success = pq.read_table(labelled / TRUTH_FILE)["success"].to_numpy()
    assert endings[success].min() > endings[~success].max()


@pytest.fixture
def encoded(_labelled):
    """The recording's features, from when it was first labelled."""
    shutil.copytree(_labelled.parent / "outputs/cache", "outputs/cache")


def test_the_labels_are_the_same_without_any_ground_truth(labelled, dataset, encoded):
    (dataset / TRUTH_FILE).unlink()
    for file in dataset.glob("data/*/*.parquet"):
        pq.write_table(pq.read_table(file).drop_columns("observation.environment_state"), file)
    blind = pq.read_table(topawr.relabel(dataset, reward="graph").path)
    assert blind["topawr.progress"] == pq.read_table(labelled / "scores/topawr.parquet")["topawr.progress"]


def test_goals_come_from_the_user_or_from_the_vlm(dataset, qwen, cli, encoded):
    named = json.loads(
        cli("relabel", "--repo-id", dataset, "--reward", "graph", "--good-episodes", "0,3", "--json").stdout
    )
    assert named["goals"] == [0, 3]

    both = topawr.relabel(dataset, reward="topreward+graph", model=qwen, check=False, name="both")
    by_vlm = read_labels(dataset / "scores/both-topreward.parquet").measurements
    gains = [curve.final_gain for curve in progress_curves(list(by_vlm.values()), "margin")]
    assert both.goals == sorted(np.argsort(gains)[-2:])
    assert read_labels(both.path).progress_from == "distance"


def test_two_datasets_share_a_scale_only_when_labelled_together(dataset, tmp_path, encoded):
    other = shutil.copytree(dataset, tmp_path / "other")
    topawr.relabel(other, reward="graph", episodes="0-2")
    topawr.relabel(dataset, reward="graph")
    with pytest.raises(TopawrError, match="--with"):
        topawr.train("awr_sim_pick_cube", steps=1, dataset={"extra": [other]})
    assert "dataset.extra=[other]" in topawr.relabel(dataset, reward="graph", together_with=[other]).next_command
    assert not topawr.train("awr_sim_pick_cube", steps=1, dataset={"extra": [other]}).skipped
