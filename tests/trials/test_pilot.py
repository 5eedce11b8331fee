import itertools
import threading
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lerobot.common.control_utils import predict_action
from lerobot.configs import PreTrainedConfig
from lerobot.policies import get_policy_class, make_pre_post_processors
from lerobot.processor import RelativeActionsProcessorStep, create_transition

import topawr
from topawr.policies.checkpoint import checkpoint_folder
from topawr.policies.entrants import load_entrant
from topawr.policies.pilot import Pilot
from topawr.policies.planner import Checkpoint, Overlap
from topawr.policies.rtc import RealTimeChunking
from topawr.trials.robots.arm.rehearsal import first_observation
from topawr.vlm.default import CPU_MODEL

CPU = torch.device("cpu")
KEYS = ("observation.state", "observation.environment_state")
KINDS = {
    "act": ["policy.type=act"],
    "diffusion": ["policy.type=diffusion"],
    "ensembled": ["policy.n_action_steps=1", "policy.temporal_ensemble_coeff=0.1"],
}


class Counter:
    """Plans the ten ticks that follow the one that it was shown, when it is allowed to."""

    history = 1

    def __init__(self):
        self.allowed = threading.Event()
        self.allowed.set()

    def reset(self, seed):
        pass

    def plan(self, histories, task, overlap):
        self.allowed.wait()
        return {seed: seen[-1]["tick"] + np.arange(10.0) for seed, seen in histories.items()}


@pytest.fixture(scope="module")
def small(made_once, _labelled):
    """The checkpoint of one of `KINDS`."""

    def train(kind, out):
        topawr.train("awr_sim_pick_cube", *KINDS[kind], steps=2, dataset={"repo_id": _labelled}, output_dir=out)

    return cache(lambda kind: checkpoint_folder(made_once(kind, partial(train, kind))))


@pytest.mark.parametrize("kind", KINDS)
def test_goals_equal_lerobots_own_inference(kind, small):
    folder = small(kind)
    rng = np.random.default_rng(0)
    seen = [{key: rng.normal(size=6).astype(np.float32) for key in KEYS} for _ in range(25)]
    pilot = Pilot(Checkpoint(folder, CPU), "", period=1000)  # so it waits for each chunk
    pilot.start(seen[0], seed=3)
    ours = [pilot.next_goal(observation) for observation in seen]

    config = PreTrainedConfig.from_pretrained(folder, cli_overrides=["--device=cpu"])
    policy = get_policy_class(config.type).from_pretrained(folder, config=config)
    processors = make_pre_post_processors(
        config, folder, preprocessor_overrides={"device_processor": {"device": "cpu"}}
    )
    torch.manual_seed(3)
    theirs = [predict_action(observation, policy, CPU, *processors, False)[0] for observation in seen]
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-3)

    # Nor do they change in a batch, from which another trial drops out.
    planner, chunks = pilot.planner, {}
    for company in ({}, {1: seen[20 : 20 + planner.history]}):
        planner.reset(3)
        first = planner.plan(company | {3: seen[: planner.history]}, "")
        chunks[bool(company)] = [first[3], planner.plan({3: seen[5 : 5 + planner.history]}, "")[3]]
    np.testing.assert_allclose(chunks[True], chunks[False], rtol=1e-4, atol=1e-3)


def test_no_action_leaks_into_the_next_trial():
    pilot = Pilot(Counter(), "", period=0.05)
    for first in (0, 500):
        pilot.start({"tick": first}, seed=0)
        assert [pilot.next_goal({"tick": first + tick}) for tick in range(3)] == [first, first + 1, first + 2]


class Slow:
    """Stands in for the pilot's clock and its thread, so that each plan takes an exact number of ticks."""

    def __init__(self, planner, delays, monkeypatch):
        self.tick, self._delays = 0, iter(delays)
        monkeypatch.setattr("topawr.policies.pilot.time", self)
        monkeypatch.setattr("topawr.policies.pilot.wait", self.wait)
        self.pilot = Pilot(planner, "pick", period=1 / 30)
        self.pilot._worker = self

    def perf_counter(self):
        return self.tick / 30

    def submit(self, work, *arguments):
        value, due = work(*arguments), self.tick + (0 if arguments else next(self._delays))

        def result():
            self.tick = max(self.tick, due)
            return value

        return SimpleNamespace(result=result, due=due, cancel=lambda: None)

    def wait(self, futures, seconds):
        return SimpleNamespace(done=futures[0].due <= self.tick + 30 * seconds)

    def fly(self, see, ticks):
        """`see(tick)` gives the observation. Returns whether the warm-up was content, and each tick's goal."""
        keeps_up = self.pilot.warm_up(see(0))
        self.pilot.start(see(0), seed=0)
        goals = []
        for tick in range(ticks):
            goals.append(self.pilot.next_goal(see(tick)))
            self.tick += 1
        return keeps_up, goals


class Clockwork:
    """Its goal for each tick is that tick's number, plus `error` in every other chunk."""

    history = 1

    def __init__(self, steps, length, error=0):
        self.steps, self.length, self.errors, self.plans = steps, length, itertools.cycle([0, error]), 0

    def reset(self, seed):
        self.plans = 0

    def plan(self, histories, task, overlap):
        self.plans += 1
        return {0: histories[0][-1]["tick"] + next(self.errors) + np.arange(self.length if overlap else self.steps)}


# LeRobot's ACT, SmolVLA and diffusion; an ensembled ACT; and the shortest chunk that can do.
@pytest.mark.parametrize(("steps", "length"), [(100, 100), (50, 50), (32, 63), (1, 100), (8, 18)])
def test_with_300_ms_of_inference_every_tick_at_30_hz_gets_its_own_goal(steps, length, monkeypatch):
    planner = Clockwork(steps, length)
    keeps_up, goals = Slow(planner, itertools.repeat(8.9), monkeypatch).fly(lambda tick: {"tick": tick}, 900)
    assert (keeps_up, goals) == (True, list(range(900)))
    # It looks again about as often as the policy is meant to, if it can.
    assert 900 / planner.plans == pytest.approx(max(steps - 12, 9), rel=0.15)


def test_a_planner_that_slows_down_under_load_is_started_earlier(monkeypatch):
    delays = itertools.chain([6] * 8, [9, 13], itertools.repeat(19))
    _, goals = Slow(Clockwork(50, 50), delays, monkeypatch).fly(lambda tick: {"tick": tick}, 400)
    assert goals == list(range(400))


def test_a_chunk_that_is_too_short_is_known_beforehand_and_no_goal_is_skipped_after_a_pause(monkeypatch):
    planner = Clockwork(8, 15)
    keeps_up, goals = Slow(planner, itertools.repeat(8.9), monkeypatch).fly(lambda tick: {"tick": tick}, 20)
    assert (keeps_up, goals) == (False, [*range(15), None, None, None, 15, 16])


def test_goals_pass_evenly_between_chunks_that_disagree(monkeypatch):
    planner = Clockwork(32, 63, error=20)
    _, goals = Slow(planner, itertools.repeat(8.9), monkeypatch).fly(lambda tick: {"tick": tick}, 200)
    errors = np.subtract(goals, range(200))
    assert (np.ptp(errors), np.abs(np.diff(errors)).max()) == pytest.approx((20, 2))


@pytest.mark.parametrize(("kind", "steps", "length"), [("act", 10, 20), ("diffusion", 8, 15), ("ensembled", 1, 20)])
def test_a_slow_policy_keeps_the_rest_of_its_prediction_in_reserve(kind, steps, length, small):
    planner, chunks = Checkpoint(small(kind), CPU), []
    for overlap in (None, Overlap(0, 0)):
        planner.reset(0)
        chunks.append(
            planner.plan({0: [dict.fromkeys(KEYS, np.ones(6, np.float32))] * planner.history}, "", overlap)[0]
        )
    assert [len(chunk) for chunk in chunks] == [steps, length]
    np.testing.assert_allclose(chunks[0], chunks[1][:steps], atol=1e-4)


def test_smolvla_continues_the_chunk_that_is_playing(recorded, monkeypatch):
    """A small one, with random weights: left alone, no two of its chunks are alike."""
    policy = {"type": "smolvla", "vlm_model_name": CPU_MODEL, "num_vlm_layers": 2, "resize_imgs_with_padding": [64, 64]}
    data = {"repo_id": recorded, "episodes": "0-1"}
    trained = topawr.train(
        "awr_pick_cube", "weighting.method=uniform", steps=1, batch_size=1, dataset=data, policy=policy
    )
    seen = first_observation(load_entrant(trained.checkpoint))
    planner, calls = Checkpoint(trained.checkpoint, CPU), []
    plan = planner.plan

    def recording(histories, task, overlap):
        calls.append((overlap, plan(histories, task, overlap)[0]))
        return {0: calls[-1][1]}

    planner.plan = recording
    keeps_up, goals = Slow(planner, itertools.repeat(8.9), monkeypatch).fly(lambda tick: seen, 55)
    assert keeps_up
    assert all(goal is not None for goal in goals)
    (_, last), (overlap, steered) = calls[-2:]
    assert overlap == Overlap(left=15, delay=9)
    alone = calls[0][1]
    gaps = [np.abs(chunk[:9] - last[-15:-6]).mean() for chunk in (steered, alone)]
    assert gaps[0] < gaps[1] / 10, gaps


def test_relative_actions_are_continued_from_where_the_arm_is_now():
    relative = RelativeActionsProcessorStep(enabled=True)
    policy = torch.nn.Module()
    policy.config = SimpleNamespace(chunk_size=3)
    rtc = RealTimeChunking(policy, SimpleNamespace(steps=[relative]))
    goals = torch.tensor([[11.0], [12.0], [13.0]])
    rtc.remember(goals - 10, goals)
    relative(create_transition({"observation.state": torch.tensor([[11.5]])}))
    assert rtc.options(left=2, delay=1)["prev_chunk_left_over"].tolist() == [[0.5], [1.5]]


def test_after_a_take_over_no_earlier_goal_is_played_and_control_never_waits():
    planner = Counter()
    pilot = Pilot(planner, "", period=0.02)
    pilot.start({"tick": 0}, seed=0)
    planner.allowed.clear()
    assert [pilot.next_goal({"tick": tick}) for tick in range(11)] == [*range(10), None]
    pilot.replan()  # the plan from tick 10 is still under way
    assert (pilot.next_goal({"tick": 500}), pilot.replanning) == (None, True)
    planner.allowed.set()
    assert next(goal for _ in range(1000) if (goal := pilot.next_goal({"tick": 501})) is not None) == 500
    assert not pilot.replanning
    pilot.replan()  # with nine goals queued
    assert next(goal for _ in range(1000) if (goal := pilot.next_goal({"tick": 900})) is not None) == 900
