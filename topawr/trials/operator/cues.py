"""Sounds for an operator who is looking at the arm, not at the screen."""

import shutil
import sys
from contextlib import suppress

from topawr.support.errors import TopawrError, unknown_choice

CUES = ("bell", "speech", "off")


def require_cues(cues: str) -> None:
    if cues not in CUES:
        raise unknown_choice("kind of cues", cues, CUES)
    if cues == "speech" and sys.platform == "linux" and not shutil.which("spd-say"):
        raise TopawrError(
            "Spoken cues need the program spd-say, which is not installed.",
            "Run `sudo apt install speech-dispatcher`, or use --cues bell.",
        )


def sound(cues: str, words: str) -> None:
    """It does not wait. `words` must be our own: on Windows they become part of a command."""
    with suppress(OSError):  # a terminal that has hung up must not keep an arm from parking
        if cues == "speech":
            from lerobot.utils.utils import say

            say(words)
        elif cues == "bell" and sys.stderr.isatty():
            print("\a", end="", file=sys.stderr, flush=True)
