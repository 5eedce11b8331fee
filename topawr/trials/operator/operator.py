"""The person beside the arm: single keys at a terminal, or else lines on standard input."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Literal

from topawr.hardware.faults import Stop
from topawr.support.console import note
from topawr.support.errors import TopawrError
from topawr.trials.operator.cues import sound
from topawr.trials.operator.keyboard import Keyboard
from topawr.trials.operator.presses import Presses
from topawr.trials.trials import Ruling

# Space, and the letter that many USB pedals type until they are set to another.
PEDAL = (" ", "b")
_POLL_S = 0.05
# The last seconds of a countdown each get a cue.
_COUNTED_ALOUD = 3
_WORDS = {"success": "s", "yes": "s", "y": "s", "failure": "f", "fail": "f", "no": "f", "n": "f", "redo": "r"}

type Idle = Callable[[], object]
type Start = Literal["start", "undo", "pause", "quit"]


def verdict_keys(rubric: Sequence[str]) -> dict[str, Ruling | None]:
    """None asks for a redo."""
    failures = {str(stage): Ruling(False, stage, by_operator=True) for stage in range(len(rubric) + 1)}
    return {"s": Ruling(True, len(rubric), by_operator=True), "f": failures["0"], "r": None, **failures}


class Operator:
    def __init__(self, yes: bool, countdown: float | None = None, cues: str = "off") -> None:
        """`yes` answers the questions that ask for consent. It never states a fact.

        With a `countdown`, each trial starts by itself after that many seconds.
        """
        self._yes = yes
        self._countdown = countdown
        self._cues = cues
        self._presses = Presses()
        self._keyboard = Keyboard()
        self.present = self._keyboard.is_terminal
        self._held = ExitStack()
        self._unread = b""
        # While it waits for a key: the seconds between two calls of `idle`. 0 is for an `idle` that keeps its own time.
        self.poll_seconds = _POLL_S
        # The key that takes back the last step, and what it does.
        self.undo = "u", "undo the last verdict"

    def __enter__(self) -> "Operator":
        self._held.enter_context(self._keyboard.single_keys())
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def agrees(self, question: str) -> bool:
        return self._yes or self.confirms(question)

    def confirms(self, question: str) -> bool:
        return self.present and self.choose(f"{question} [y/n]", {"y": True, "n": False})

    def choose[T](self, prompt: str, choices: Mapping[str, T], idle: Idle = lambda: None) -> T:
        """At a terminal only. Keys pressed before the prompt never answer it."""
        self._prompt(prompt)
        while True:
            idle()
            if (key := self.key(self.poll_seconds)) in choices:
                return choices[key]

    def listen(self, seconds: float = 0) -> None:
        """Call it each tick, so that a bounce can be told from a second press. The keys wait for `key`."""
        if self.present:
            self._presses.feed(self._read(seconds))
        elif seconds:
            time.sleep(seconds)

    def key(self, seconds: float = 0) -> str:
        """The next one that was pressed, or "" if there is none within `seconds`."""
        self.listen(seconds)
        return self._presses.take() or ""

    def cue(self, words: str) -> None:
        sound(self._cues, words)

    def has_pressed(self, key: str) -> bool:
        """Since the last prompt."""
        self.listen()
        return key in self._presses

    def wants_undo(self) -> bool:
        return self.has_pressed(self.undo[0])

    def starts(self, title: str, can_undo: bool, idle: Idle) -> Start:
        """Waits for the key or the countdown that starts a trial."""
        if can_undo and self.wants_undo():
            return "undo"
        choices: dict[str, Start] = {"\n": "start", PEDAL[0]: "start", PEDAL[1]: "start", "q": "quit"}
        key, meaning = self.undo
        choices |= {key: "undo"} if can_undo else {}
        keys = "[Enter] start  " + (f"[{key}] {meaning}  " if can_undo else "") + "[q] quit"
        if self._countdown is not None:
            shown = f"  [p] pause  {keys}" if self.present else ""
            self._prompt(f"{title}\nIt starts in {self._countdown:g} s.{shown}")
            if (choice := self._count_down(self._countdown, choices | {"p": "pause"}, idle)) != "pause":
                return choice
        elif not self.present:
            note(title)
            return "start"
        return self.choose(f"{title}\n{keys}", choices, idle)

    def ruling(self, rubric: Sequence[str], idle: Idle) -> Ruling | None:
        """None asks for a redo."""
        choices = verdict_keys(rubric)
        choices |= {word: choices[key] for word, key in _WORDS.items()}
        stages = "".join(f"  [{number}] {stage}" for number, stage in enumerate(rubric, 1))
        prompt = f"Outcome?  [s] success  [f] failure{stages}  [r] redo"
        if self.present:
            self.cue("Success or failure?")
            return self.choose(prompt, choices, idle)
        note(prompt)
        line = self._line(idle)
        if line not in choices:
            remedy = f"Give one a line: success, failure, redo, or a stage from 0 to {len(rubric)}."
            raise Stop(f"'{line}' is not an outcome.", remedy, "park")
        return choices[line]

    def require_presence(self) -> None:
        if not (self.present or self._yes):
            raise TopawrError(
                "There is no terminal in which to ask before the arm moves.",
                "Run it in a terminal, or add --yes. `topawr eval` then needs a --judge, or the outcomes on "
                "standard input, one a line.",
            )

    def _prompt(self, text: str) -> None:
        self.listen()
        self._presses.clear()
        note(text)

    def _count_down(self, seconds: float, choices: Mapping[str, Start], idle: Idle) -> Start:
        end, said = time.perf_counter() + seconds, min(_COUNTED_ALOUD + 1, math.ceil(seconds))
        while (left := math.ceil(end - time.perf_counter())) > 0:
            if left < said:
                said = left
                self.cue(str(left))
            idle()
            if (key := self.key(self.poll_seconds)) in choices:
                return choices[key]
        return "start"

    def _line(self, idle: Idle) -> str:
        while b"\n" not in self._unread.lstrip():
            idle()
            try:
                self._unread += self._read(_POLL_S)
            except Stop:
                if not self._unread.strip():
                    raise
                self._unread += b"\n"  # the last line had no ending
        line, _, self._unread = self._unread.lstrip().partition(b"\n")
        return line.decode("utf-8-sig", errors="replace").strip().lower()

    def _read(self, seconds: float) -> bytes:
        """What arrives within `seconds`."""
        if (data := self._keyboard.read(seconds)) is None:
            remedy = "" if self.present else "Give one outcome a line on standard input, or add a --judge."
            raise Stop("The input was closed.", remedy, "park")
        return data
