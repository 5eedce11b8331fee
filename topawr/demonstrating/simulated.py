"""Takes in the simulator. The scripted operator makes the usual mistakes, and redoes a take that ends in failure."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from topawr.data.dataset import SIMULATED_ROBOT
from topawr.data.demos import ENVIRONMENT, STATE
from topawr.demonstrating.guides import Hint
from topawr.policies.card import Card
from topawr.sim import camera
from topawr.sim.demonstrator import any_flaw
from topawr.sim.person import DEMONSTRATORS
from topawr.sim.placing import Sighting, put_objects
from topawr.sim.recording import set_up
from topawr.sim.sensors import sensors_for
from topawr.sim.truth import Referee
from topawr.sim.world import ENVIRONMENT_NAMES, World
from topawr.support.console import note
from topawr.trials.attempt import Moment
from topawr.trials.operator.operator import Start
from topawr.trials.robots.simulator import simulated_task
from topawr.trials.robots.units import Conversion


def sighting_of(hint: Hint) -> Sighting:
    """What the scripted operator makes of the page that a person would be shown."""
    if hint.ring or camera.KEY not in hint.pictures:
        return Sighting(hint.ring)
    return Sighting.of(hint.pictures[camera.KEY], hint.is_offset)


class Simulated:
    robot_type = SIMULATED_ROBOT
    is_scripted = True

    def __init__(self, card: Card, seed: int) -> None:
        self.names = card.recorded_names() | {ENVIRONMENT: list(ENVIRONMENT_NAMES)}
        self._card = card
        self._seed = seed
        self._units = Conversion.of(card, np.ones(len(card.joints)))
        self._world = World(simulated_task(card), card.area)
        self._sensors = sensors_for(card.scene, self._world)
        self.cameras = dict.fromkeys(self._sensors.cameras, (camera.HEIGHT, camera.WIDTH))
        self._takes = 0

    def switched_on(self) -> AbstractContextManager[None]:
        return nullcontext()

    def watch(self) -> None:
        """Nothing can go wrong."""

    def starts(self, episode: int, title: str, hint: Hint, can_redo: bool) -> Start:
        note(f"{title} {hint.text}")
        self._takes += 1
        # The last number keeps it apart from the trials, and from `sim record`.
        self._rng = np.random.default_rng([self._seed, episode, self._takes, 2])
        set_up(self._world, self._sensors, self._card.scene, self._rng)
        put_objects(self._world, sighting_of(hint), self._rng)
        return "start"

    def take(self) -> Iterator[Moment]:
        world, sensors, fps = self._world, self._sensors, self._card.fps
        self._referee = Referee(world)
        goals = DEMONSTRATORS[self._card.scene](world, fps, self._rng).perform(any_flaw(self._rng))
        for tick, goal in enumerate(goals):
            joints = self._units.state.from_degrees(sensors.joints(world.pose)).astype(np.float32)
            seen = {STATE: joints, ENVIRONMENT: world.environment_state} | sensors.pictures(world.data, sensors.cameras)
            yield Moment(tick, seen, self._units.action.from_degrees(goal), False)
            world.step(goal, 1 / fps)
            self._referee.watch()

    def keeps(self) -> bool:
        return self._referee.success

    def redoes_last(self) -> bool:
        return False
