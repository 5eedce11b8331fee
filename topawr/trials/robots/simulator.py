"""Trials in the simulator, in this process, as fast as they compute."""

import json
from collections.abc import Collection, Sequence

import numpy as np

from topawr.data.dataset import SIMULATED_ROBOT
from topawr.data.demos import ENVIRONMENT, STATE, Observation
from topawr.data.so_arm import JOINTS, Pose, places
from topawr.hardware.guard import Guard, Limits
from topawr.policies.card import Card
from topawr.policies.entrants import Entrant, wanted_cameras
from topawr.sim.operator import ScriptedOperator
from topawr.sim.sensors import sensors_for
from topawr.sim.tasks import STAGES, TASKS, Task
from topawr.sim.truth import Referee
from topawr.sim.world import ENVIRONMENT_NAMES, World, trial_layout
from topawr.support.errors import TopawrError
from topawr.trials.judge import MODELS
from topawr.trials.robots.robot import Lineup, Robot
from topawr.trials.robots.units import Conversion, require_so_arm
from topawr.trials.station import Station, Tick
from topawr.trials.trials import Ruling


class Simulator(Robot):
    training_data = "simulated data"
    stages = STAGES
    batch_size = 25

    def suits(self, entrant: Entrant) -> bool:
        return entrant.card.simulated

    def admit(self, entrants: Sequence[Entrant]) -> Sequence[Entrant]:
        for entrant in entrants:
            require_simulator(entrant)
        return entrants

    def setup(self, card: Card) -> str:
        return json.dumps({"scripted_operator": True}) if self.options.scripted_operator else ""

    def station(self, lineup: Lineup) -> Station:
        cameras = [*wanted_cameras(lineup.entrants), *lineup.judge_cameras]
        helped = self.options.scripted_operator
        station = SimStation(lineup.card, lineup.conditions.seed, cameras, lineup.is_recorded, helped)
        # To a model, a success looks like a failure until the hand has drawn back.
        station.ends_at_success = lineup.conditions.judge not in MODELS
        return station


def simulated_task(card: Card) -> Task:
    task = next((task for task in TASKS.values() if task.instruction == card.task), None)
    if not card.simulated or task is None:
        raise TopawrError(
            f"The simulator has no scene for a policy trained on {card.repo_id}.",
            "Run it on the arm with --robot so100, or train one on a `topawr sim record` recording.",
        )
    return task


def require_simulator(entrant: Entrant) -> None:
    simulated_task(entrant.card)
    vectors = dict(entrant.vectors)
    names = entrant.card.input_names.get(ENVIRONMENT) or ENVIRONMENT_NAMES
    if ENVIRONMENT in vectors and vectors[ENVIRONMENT] == len(names) and places(ENVIRONMENT_NAMES, names) is not None:
        del vectors[ENVIRONMENT]
    if unseen := [key for key in vectors if key != STATE]:
        raise TopawrError(
            f"The policy reads {unseen[0]} in a form that the simulator does not have.",
            "Train on the features of a `topawr sim record` recording as they are.",
        )
    require_so_arm(entrant.card, vectors, entrant.action_size)


class SimStation(Station):
    robot_type = SIMULATED_ROBOT
    ends_at_success = True

    def __init__(
        self, card: Card, seed: int, cameras: Collection[str], every_camera: bool = False, helped: bool = False
    ) -> None:
        """Drawing takes most of a tick, so only `cameras` are drawn, unless a recording needs `every_camera`.

        If it is `helped`, a scripted operator takes over when the policy goes wrong.
        """
        self._helped = helped
        self._card = card
        self._seed = seed
        self._world = World(simulated_task(card), card.area)
        self._units = Conversion.of(card, np.ones(len(JOINTS)))
        objects = card.input_names.get(ENVIRONMENT) or list(ENVIRONMENT_NAMES)
        order = places(ENVIRONMENT_NAMES, objects)
        self._objects = np.arange(len(ENVIRONMENT_NAMES)) if order is None else order
        self.names = card.recorded_names() | {ENVIRONMENT: [ENVIRONMENT_NAMES[n] for n in self._objects]}
        self._sensors = sensors_for(card.scene, self._world)
        if missing := sorted(set(cameras) - set(self._sensors.cameras)):
            raise TopawrError(
                f"The simulator's {card.scene} scene has no camera {missing[0]}.",
                "Only the realistic scene has a wrist camera. Check `scene` in the policy's topawr.json.",
            )
        self._cameras = self._sensors.cameras if every_camera else cameras
        self.prepare(0)

    def prepare(self, position: int) -> None:
        start, limits = self._units.state.to_degrees(self._card.start_pose), Limits()
        layout = trial_layout(self._seed, position)
        self._world.reset(layout, start)
        self._sensors.reset(layout)
        self._referee = Referee(self._world)
        speeds = limits.speeds(self._units.speeds(self._card))
        (floor,) = self._units.floors(self._card, limits.table_margin)
        self._guard = Guard(*self._world.ranges, speeds, limits, start, floor)
        self._observed = False
        self._helper = ScriptedOperator(self._world, self._card.fps, layout) if self._helped else None
        self._ask_helper()

    def observe(self) -> Observation:
        self._observed = True
        joints = self._units.state.from_degrees(self._sensors.joints(self._world.pose)).astype(np.float32)
        seen: Observation = {STATE: joints, ENVIRONMENT: self._world.environment_state[self._objects]}
        return seen | self._sensors.pictures(self._world.data, self._cameras)

    def act(self, goal: Pose | None) -> Tick:
        if not self._observed:
            self._sensors.skip(self._cameras)
        self._observed = False
        wanted = self._helpers_goal if goal is None else self._units.goal(goal)
        clamped = wanted is not None and self._guard.limit(wanted, 1 / self._card.fps)
        self._world.step(self._guard.goal, 1 / self._card.fps)
        self._referee.watch()
        self._ask_helper()
        return Tick(self._units.action.from_degrees(self._guard.goal), clamped)

    def over(self) -> bool:
        return self.ends_at_success and self._referee.success

    def judge(self) -> Ruling:
        return Ruling(self._referee.success, self._referee.stage)

    def _ask_helper(self) -> None:
        """Whether the scripted operator wants the next tick."""
        self._helpers_goal = self._helper.step(self._guard.goal) if self._helper else None
        self.intervening = self._helpers_goal is not None
