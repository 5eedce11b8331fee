"""Records a robot's ticks as a LeRobot v3.0 dataset. It works in its own thread, and gives way to control."""

import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from topawr.data.demos import ACTION
from topawr.data.writer import Features, delete_last_episode, tidy
from topawr.hardware.recorder import Frame, Recorder, features_of
from topawr.policies.card import Card
from topawr.support.console import warn
from topawr.support.errors import TopawrError, first_line
from topawr.support.files import free_bytes
from topawr.trials.attempt import Moment
from topawr.trials.journal import saved_episodes

_BACKLOG_BYTES = 1.5e9
# On the high side: for a recorded video, and for all else that is written beside it.
_BYTES_PER_PIXEL, _SPARE_BYTES = 0.1, 50e6


def require_room(folder: Path, what: str, pixels: float) -> None:
    """`what` is to be recorded, and its pictures have so many `pixels` in all."""
    needed = pixels * _BYTES_PER_PIXEL + _SPARE_BYTES
    if needed > (free := free_bytes(folder)):
        raise TopawrError(
            f"The recording of {what} may need {needed / 1e9:.2f} GB, but only {free / 1e9:.2f} GB is free.",
            "Free some space, or use a folder on another disk.",
        )


class Recording:
    # What a warning adds when an episode is lost.
    _despite_a_loss = "The earlier episodes are safe."

    def __init__(self, folder: Path, card: Card, robot_type: str, names: Mapping[str, Sequence[str]]) -> None:
        """`names` are those of the numbers in the action, and in each input that is no picture."""
        self.folder = folder
        self._card = card
        self._robot_type = robot_type
        self._names = names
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

    def keep(self, ending: Mapping[str, float] | None = None) -> int | None:
        """Returns the index that the episode will have. `ending` has values for its last frame."""
        if self._overrun:
            warn(f"The video encoder fell too far behind, so this episode is not recorded. {self._despite_a_loss}")
            self.has_lost_one = True
        if self._overrun or self._broken or self._frames < 2:
            self.discard()
            return None
        self._end(lambda: self._save(ending))
        self._episodes += 1
        return self._episodes - 1

    def discard(self) -> None:
        self._end(self._clear)

    def delete_last(self) -> None:
        """Of the episodes that it has kept."""
        self._episodes -= 1
        self._end(self._delete_last)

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
            except Exception as error:  # a full disk, or anything else: the arm matters more
                self._broken = self.has_lost_one = True
                warn(f"Recording has stopped ({first_line(error)}). {self._despite_a_loss}")
                with suppress(Exception):
                    self._clear()
                    tidy(self.folder)
            self._jobs.task_done()

    def _features(self, cameras: Mapping[str, tuple[int, int]]) -> Features:
        return features_of(cameras, self._names, self._card.area)

    def _frame(self, moment: Moment) -> Frame:
        return {**moment.observation, ACTION: moment.action}

    def _add(self, moments: Sequence[Moment]) -> None:
        if self._recorder is None:
            cameras = {key: (x.shape[0], x.shape[1]) for key, x in moments[0].observation.items() if x.ndim == 3}
            self._recorder = Recorder(self.folder, round(self._card.fps), self._robot_type, self._features(cameras))
        for moment in moments:
            self._recorder.add(self._frame(moment))

    def _save(self, ending: Mapping[str, float] | None) -> None:
        assert self._recorder
        self._recorder.keep(self._card.task, ending)
        self._recorder.save()

    def _delete_last(self) -> None:
        self._recorder = None  # the next one reads the dataset anew
        delete_last_episode(self.folder)

    def _clear(self) -> None:
        if self._recorder:
            self._recorder.discard()
