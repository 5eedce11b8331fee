"""The loop of `topawr record`. A take is one try at a demonstration: it becomes an episode, or is done again."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from topawr.demonstrating.guides import Guide, Hint
from topawr.hardware.faults import Stop, quitting
from topawr.support.console import note
from topawr.trials.attempt import Moment
from topawr.trials.journal import saved_episodes
from topawr.trials.operator.operator import Start
from topawr.trials.recording import Recording
from topawr.trials.station import while_watching

# A script that fails so often in a row will never succeed.
_MOST_SCRIPTED_REDOS = 20


class Teleoperation(Protocol):
    """A robot that a person leads, or a script in their place."""

    robot_type: str
    # Those of the numbers in the action, and in each input that is no picture.
    names: dict[str, list[str]]
    is_scripted: bool

    def switched_on(self) -> AbstractContextManager[None]:
        """Surrounds all takes. However they end, it leaves the robot safe."""

    def watch(self) -> object:
        """Called again and again between takes. It raises `Stop` if the robot has to stop."""

    def starts(self, episode: int, title: str, hint: Hint, can_redo: bool) -> Start:
        """Waits until the scene is set up. "undo" asks to redo the last take."""

    def take(self) -> Iterator[Moment]:
        """Its ticks, until it is ended."""

    def keeps(self) -> bool:
        """Whether the take that has just ended is to be kept."""

    def redoes_last(self) -> bool:
        """Asked after the last take."""


@dataclass
class Takes:
    teleoperation: Teleoperation
    recording: Recording
    guide: Guide
    fps: float
    redone: int = 0
    # Of all takes, the redone ones too.
    seconds: float = 0.0

    def run(self, count: int) -> None:
        """Raises `Stop` when the robot has to stop. Each take that was kept by then is on the disk."""
        robot, can_redo, in_a_row = self.teleoperation, False, 0
        first = episode = saved_episodes(self.recording.folder)
        with robot.switched_on():
            while episode < first + count or robot.redoes_last():
                title = f"Take {episode - first + 1} of {count}."
                choice = self._starts(episode, title, can_redo) if episode < first + count else "undo"
                if choice == "undo":
                    self._delete_last()
                can_redo = choice == "start" and self._take()
                episode = saved_episodes(self.recording.folder)
                self.redone += not can_redo
                in_a_row = 0 if can_redo else in_a_row + 1
                if robot.is_scripted and in_a_row >= _MOST_SCRIPTED_REDOS:
                    raise Stop("The scripted operator keeps failing.", "Check the task and --time-limit.", "park")

    def _starts(self, episode: int, title: str, can_redo: bool) -> Start:
        hint = while_watching(self.teleoperation, partial(self.guide.hint, episode)).result()
        if (choice := self.teleoperation.starts(episode, title, hint, can_redo)) == "quit":
            raise quitting()
        return choice

    def _take(self) -> bool:
        """Whether it was kept."""
        ticks, episode = 0, None
        for moment in self.teleoperation.take():
            self.recording.add(moment)
            ticks = moment.tick + 1
        self.seconds += ticks / self.fps
        if self.teleoperation.keeps():
            episode = self.recording.keep()
        else:
            self.recording.discard()
        self._wait_for_the_disk()
        return episode is not None

    def _delete_last(self) -> None:
        self.recording.delete_last()
        self._wait_for_the_disk()
        note("The last take is deleted.")

    def _wait_for_the_disk(self) -> None:
        while_watching(self.teleoperation, self.recording.wait)
        if self.recording.has_lost_one:
            raise Stop("A take was not recorded.", "Free some space, and close other programs.", "park")
