from pathlib import Path

import numpy as np
import pytest

from topawr.rounds.rounds import Round, best_round, outlook
from topawr.rounds.weak_spot import densest
from topawr.sim.operator import ScriptedOperator
from topawr.sim.person import Person
from topawr.sim.tasks import TASKS
from topawr.sim.truth import Referee
from topawr.sim.world import World


def rounds(successes, interventions=None):
    pairs = zip(successes, interventions or [0] * len(successes), strict=True)
    return [
        Round(n, Path(str(n)), won, 20, (0, 1), helped, helped, 0, 0, Path()) for n, (won, helped) in enumerate(pairs)
    ]


@pytest.mark.parametrize(
    ("successes", "interventions", "best"),
    [
        ([5, 14, 9], None, 1),
        ([9, 9, 9], None, 0),
        ([5, 14, 12], None, 2),
        ([10, 12, 10], None, 1),
        ([9, 9, 9], [11, 11, 11], 2),
        ([9, 14, 12], [11, 6, 8], 2),
        ([9, 14, 8], [11, 6, 12], 1),
    ],
)
def test_the_best_policy_is_not_merely_the_last(successes, interventions, best):
    assert best_round(rounds(successes, interventions)).round == best


@pytest.mark.parametrize(
    ("successes", "pays", "why"),
    [
        ([5, 12], True, "may help"),
        ([5, 19], False, "few failures"),
        ([12, 9, 11], False, "last 2"),
        ([0, 0], False, "no trial"),
    ],
)
def test_it_says_when_another_round_is_unlikely_to_pay(successes, pays, why):
    verdict, text = outlook(rounds(successes))
    assert verdict is pays
    assert why in text


def test_the_weak_spot_is_where_most_failures_lie():
    assert densest(np.array([0.05, 0.41, 0.35, 0.9, 0.5])) == [False, True, True, False, True]


def attempt(policy, seed):
    """Whether the task got done, and each tick's goal and driver."""
    world, rng = World(TASKS["pick_cube"]), np.random.default_rng(seed)
    world.reset(rng)
    referee, operator, goals = Referee(world), ScriptedOperator(world, 20, rng), policy(world, rng)
    goal, ticks = world.pose, []
    while len(ticks) < 700 and not referee.success:
        wanted = operator.step(goal)
        goal = next(goals, goal) if wanted is None else wanted
        ticks.append((goal, wanted is not None))
        world.step(goal, 1 / 20)
        referee.watch()
    return referee.success, np.array([goal for goal, _ in ticks]), np.array([taken for _, taken in ticks])


@pytest.mark.parametrize("seed", range(3))
def test_the_scripted_operator_rescues_a_policy_that_does_nothing_late_and_without_a_jump(seed):
    success, goals, taken = attempt(lambda world, rng: iter(()), seed)
    assert success
    assert taken.argmax() > 4 * 20
    assert np.abs(np.diff(goals, axis=0)).max() < 15


@pytest.mark.parametrize("seed", range(3))
def test_the_scripted_operator_leaves_good_work_alone(seed):
    success, _, taken = attempt(lambda world, rng: Person(world, 20, rng)._carry("clean"), seed)
    assert success
    assert not taken.any()
