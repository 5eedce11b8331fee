"""Faults that the user can fix. The command line prints them without a traceback and exits 2."""

import difflib
from collections.abc import Iterable

from pydantic_core import ValidationError


class TopawrError(Exception):
    """A cause and its remedy."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}"


class EpisodeError(TopawrError):
    """One episode cannot be used. The others may be fine."""

    @property
    def one_line(self) -> str:
        return f"{self.cause} {self.remedy}"


class MemoryFullError(TopawrError):
    """A smaller model may still fit."""


def unknown_choice(kind: str, given: object, choices: Iterable[str]) -> TopawrError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    valid = sorted(choices)
    folded = {choice.casefold(): choice for choice in valid}
    nearest = difflib.get_close_matches(str(given).casefold(), folded, n=1)
    hint = f"Did you mean '{folded[nearest[0]]}'? " if nearest else ""
    return TopawrError(f"Unknown {kind} '{given}'.", f"{hint}Choose from: {', '.join(valid)}.")


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in one of our messages."""
    if isinstance(error, ValidationError):  # its own first line only counts the faults
        fault = error.errors()[0]
        key, message = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ").rstrip(".")
        return f"{key}: {message}" if key else message
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
