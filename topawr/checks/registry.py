"""The checks of a recording. A new one is a file with a `check` function, and that file's name in `_FILES`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib import import_module

from topawr.checks.recording import Recording
from topawr.labels.findings import Finding

type Check = Callable[[Recording], Iterable[Finding]]

# Each sees what those before it found: a dark camera is not also called frozen.
_FILES = (
    "unreadable",
    "dark",
    "swapped",
    "frozen",
    "blurred",
    "moved",
    "stuck",
    "dropped",
    "following",
    "jump",
    "regrasp",
    "duplicate",
    "unusual",
)
CHECKS: tuple[Check, ...] = tuple(import_module(f"{__package__}.{file}").check for file in _FILES)


def run_checks(recording: Recording) -> list[Finding]:
    for check in CHECKS:
        recording = replace(recording, found=[*recording.found, *check(recording)])
    return recording.found
