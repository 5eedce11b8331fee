"""The trial loop: it runs what remains of a plan, on any robot."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing

from topawr.hardware.faults import Stop
from topawr.support.console import note, progress_bar
from topawr.trials.attempt import Attempt, Moment, roll
from topawr.trials.judge import Judge
from topawr.trials.plan import ROLLOUTS, Log
from topawr.trials.recording import require_room
from topawr.trials.robots.robot import Lineup, Robot
from topawr.trials.rollouts import Rollouts
from topawr.trials.scorekeeper import Scorekeeper
from topawr.trials.station import Station
from topawr.trials.verdict import is_settled

# For the frames of one batch, which wait in memory for the recorder or the judge.
_FRAME_BYTES = 0.5e9
# A sequential plan may have its verdict at any position, and the rest of that batch is wasted.
_SEQUENTIAL_BATCH = 10

# A starting position and a policy.
type Slot = tuple[int, int]


class TrialLoop:
    def __init__(self, log: Log, robot: Robot, lineup: Lineup, judge: Judge | None) -> None:
        """Makes the robot's checks and loads the policies. Nothing moves yet."""
        if lineup.must_record:
            trials, pixels = len(log.remaining()), sum(map(math.prod, lineup.entrants[0].cameras.values()))
            require_room(lineup.folder, f"{trials} trials", trials * lineup.ticks * pixels)
        self._log = log
        self._robot = robot
        self._lineup = lineup
        self._judge = judge
        self._drivers = robot.get_ready(lineup)
        self._stations = [robot.station(lineup)]
        self._switched_on = ExitStack()
        self._advance: Callable[[float], None] = lambda trials: None

    def run(self, round_index: int) -> None:
        """Raises `Stop` when an arm has to stop. Whatever was finished by then is in the log."""
        log, station, card = self._log, self._stations[0], self._lineup.card
        log.save_plan()
        with ExitStack() as recording:
            rollouts = None
            if self._lineup.is_recorded:
                rollouts = Rollouts(log.folder / ROLLOUTS, card, station.robot_type, station.names, round_index)
                recording.enter_context(closing(rollouts))
            keeper = Scorekeeper(log, station, card.fps, self._judge, rollouts)
            try:
                with self._switched_on:
                    self._switched_on.enter_context(station.switched_on())
                    self._run_plan(keeper)
            except Stop:
                keeper.ask_after_stop()
                raise
            keeper.undo_last_if_asked()

    def _run_plan(self, keeper: Scorekeeper) -> None:
        log, size = self._log, self._batch_size(keeper)
        if not self._stations[0].real_time:
            self._advance = self._switched_on.enter_context(progress_bar("Trials", len(log.remaining())))
        total = log.plan.trials * len(self._drivers)
        while (remaining := log.remaining()) and not is_settled(log):
            self._run_batch(remaining[:size], f"Trial {total - len(remaining) + 1} of {total}.", keeper)
            log.require_intact()
        if keeper.can_undo:
            note("That was the last trial. To undo its verdict, press u before the arm is parked.")

    def _run_batch(self, slots: list[Slot], title: str, keeper: Scorekeeper) -> None:
        """The log gets the trials in the planned order, as if they had run one by one."""
        attempts: dict[Slot, Attempt] = {}
        waiting: dict[Slot, list[Moment]] = defaultdict(list)
        for policy in sorted({policy for _, policy in slots}):
            group = [slot for slot in slots if slot[1] == policy]
            for number, slot in enumerate(group):
                attempts[slot] = attempt = Attempt(self._station(number), *slot, self._lineup.ticks)
                attempt.station.prepare(attempt.position)
                if not attempt.station.starts(attempt.position, title, keeper.can_undo):
                    keeper.undo()
                    return
                if keeper.is_watching:
                    attempt.spectator = keeper.take_in if len(slots) == 1 else waiting[slot].append
            with keeper.logging_a_stop(attempts[group[0]]):
                roll([attempts[slot] for slot in group], self._drivers[policy], self._advance)
        for slot in slots:
            if self._log.intact and not is_settled(self._log):
                keeper.finish(attempts[slot], waiting.pop(slot, []))
                if self._lineup.must_record and keeper.rollouts and keeper.rollouts.has_lost_one:
                    remedy = "Free some space, close other programs, and run the same command again."
                    raise Stop("A trial was not recorded, so nothing can be learned from it.", remedy, "park")

    def _station(self, number: int) -> Station:
        if number == len(self._stations):
            self._stations.append(self._robot.station(self._lineup))
            self._switched_on.enter_context(self._stations[-1].switched_on())
        return self._stations[number]

    def _batch_size(self, keeper: Scorekeeper) -> int:
        """How many trials run before the first of them is logged."""
        station, policies = self._stations[0], len(self._drivers)
        if station.real_time:
            return 1
        positions = self._robot.batch_size
        if self._log.plan.sequential:
            positions = min(positions, _SEQUENTIAL_BATCH)
        if keeper.is_watching:
            station.prepare(0)
            trial_bytes = sum(array.nbytes for array in station.observe().values()) * self._lineup.ticks
            positions = min(positions, int(_FRAME_BYTES / trial_bytes / policies))
        return max(1, positions * policies)
