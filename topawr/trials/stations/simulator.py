"""Trials in the simulator, in this process, as fast as they compute."""

from collections.abc import Collection

import numpy as np

from topawr.data.dataset import SIMULATED_ROBOT
from topawr.data.demos import ENVIRONMENT, STATE, Observation
from topawr.data.so_arm import JOINTS, Pose, places
from topawr.hardware.guard import Guard, Limits
from topawr.policies.card import Card
from topawr.policies.entrants import Entrant
from topawr.sim.operator import ScriptedOperator
from topawr.sim.sensors import sensors_for
from topawr.sim.tasks import TASKS, Task
from topawr.sim.truth import Referee
from topawr.sim.world import ENVIRONMENT_NAMES, World, trial_layout
from topawr.support.errors import TopawrError
from topawr.trials.stations.station import Outcome
from topawr.trials.stations.units import Conversion, require_so_arm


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


class SimStation:
    robot_type = SIMULATED_ROBOT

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
        self.prepare(0, "")

    def prepare(self, position: int, title: str) -> None:
        start, limits = self._units.state.to_degrees(self._card.start_pose), Limits()
        layout = trial_layout(self._seed, position)
        self._world.reset(layout, start)
        self._sensors.reset(layout)
        self._referee = Referee(self._world)
        speeds = limits.speeds(self._units.action.to_degrees(self._card.top_speed))
        self._guard = Guard(*self._world.ranges, speeds, limits, start)
        self._observed = self.intervening = False
        self._operator = ScriptedOperator(self._world, self._card.fps, layout) if self._helped else None

    def observe(self) -> Observation:
        self._observed = True
        joints = self._units.state.from_degrees(self._sensors.joints(self._world.pose)).astype(np.float32)
        seen: Observation = {STATE: joints, ENVIRONMENT: self._world.environment_state[self._objects]}
        return seen | self._sensors.pictures(self._world.data, self._cameras)

    def act(self, goal: Pose | None) -> tuple[Pose, bool, int]:
        if not self._observed:
            self._sensors.skip(self._cameras)
        self._observed = False
        wanted = self._operator.step(self._guard.goal) if self._operator else None
        self.intervening = wanted is not None
        if wanted is None and goal is not None:
            wanted = self._units.action.to_degrees(goal)
        clamped = wanted is not None and self._guard.limit(wanted, 1 / self._card.fps)
        self._world.step(self._guard.goal, 1 / self._card.fps)
        self._referee.watch()
        return self._units.action.from_degrees(self._guard.goal), clamped, 0

    def over(self) -> bool:
        return self._referee.success

    def judge(self) -> Outcome:
        return Outcome(self._referee.success, self._referee.stage)
