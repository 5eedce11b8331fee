"""Records trials as a LeRobot v3.0 dataset. It works in its own thread, and gives way to control."""

import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from topawr.data.demos import ACTION
from topawr.data.interventions import INTERVENTION, ROUND
from topawr.data.outcomes import REWARD, SUCCESS
from topawr.data.writer import tidy
from topawr.hardware.recorder import Recorder, features_of
from topawr.policies.card import Card
from topawr.support.console import warn
from topawr.support.errors import first_line
from topawr.trials.attempt import Moment
from topawr.trials.journal import saved_episodes

_BACKLOG_BYTES = 1.5e9
_PER_FRAME = {
    INTERVENTION: {"dtype": "bool", "shape": [1], "names": None},
    ROUND: {"dtype": "int64", "shape": [1], "names": None},
}


class Rollouts:
    def __init__(
        self, folder: Path, card: Card, robot_type: str, names: Mapping[str, Sequence[str]], round_index: int = 0
    ) -> None:
        """`names` are those of the numbers in the action, and in each input that is no picture."""
        self.folder = folder
        self._card = card
        self._robot_type = robot_type
        self._names = names
        self._round = round_index
        self._jobs: queue.Queue[Callable[[], None] | None] = queue.Queue()
        self._recorder: Recorder | None = None
        self._last: Moment | None = None
        self._broken = self._overrun = self.has_lost_one = False
        self._frames, self._episodes = 0, saved_episodes(folder)
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def add(self, moment: Moment) -> None:
        """The ticks that were missed before it are filled in. They share a picture, so they are no backlog."""
        self._overrun |= self._jobs.qsize() * sum(x.nbytes for x in moment.observation.values()) > _BACKLOG_BYTES
        if not self._overrun:
            before, self._last = self._last or moment, moment
            self._frames += 1
            self._jobs.put(lambda: self._add([*moment.missed_since(before), moment]))

    def keep(self, success: bool, credit: float) -> int | None:
        """Returns the index that the episode will have."""
        if self._overrun:
            warn("The video encoder fell too far behind, so this trial counts but is not recorded.")
            self.has_lost_one = True
        if self._overrun or self._broken or self._frames < 2:
            self.discard()
            return None
        self._end(lambda: self._save(success, credit))
        self._episodes += 1
        return self._episodes - 1

    def discard(self) -> None:
        self._end(self._clear)

    def wait(self) -> None:
        """Until all that it was given is on the disk."""
        self._jobs.join()

    def close(self) -> None:
        self.discard()
        self._jobs.put(None)
        self._thread.join()

    def _end(self, job: Callable[[], None]) -> None:
        self._overrun, self._frames, self._last = False, 0, None
        self._jobs.put(job)

    def _work(self) -> None:
        while job := self._jobs.get():
            try:
                if not self._broken:
                    job()
            except Exception as error:  # a full disk, or anything else: the trials matter more
                self._broken = self.has_lost_one = True
                warn(f"Recording has stopped ({first_line(error)}). The trials still count.")
                with suppress(Exception):
                    self._clear()
                    tidy(self.folder)
            self._jobs.task_done()

    def _add(self, moments: Sequence[Moment]) -> None:
        if self._recorder is None:
            cameras = {key: (x.shape[0], x.shape[1]) for key, x in moments[0].observation.items() if x.ndim == 3}
            features = features_of(cameras, {SUCCESS: ["success"], REWARD: ["reward"], **self._names}) | _PER_FRAME
            self._recorder = Recorder(self.folder, round(self._card.fps), self._robot_type, features)
        for _, observation, action, intervening in moments:
            self._recorder.add(
                {**observation, ACTION: action, SUCCESS: 0, REWARD: 0, INTERVENTION: intervening, ROUND: self._round}
            )

    def _save(self, success: bool, credit: float) -> None:
        assert self._recorder
        self._recorder.keep(self._card.task, {SUCCESS: success, REWARD: credit})
        self._recorder.save()

    def _clear(self) -> None:
        if self._recorder:
            self._recorder.discard()
