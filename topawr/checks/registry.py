"""The checks of a recording. A new one is a file with a `check` function, and that file's name in `_FILES`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module

from topawr.checks.recording import Recording, read_recording
from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.data.video import Footage
from topawr.labels.findings import Checked, Finding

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
    "wrapped",
    "regrasp",
    "duplicate",
    "unusual",
)
CHECKS: tuple[Check, ...] = tuple(import_module(f"{__package__}.{file}").check for file in _FILES)


def run_checks(recording: Recording) -> list[Finding]:
    for check in CHECKS:
        recording = replace(recording, found=[*recording.found, *check(recording)])
    return recording.found


def check_recording(
    dataset: Dataset, episodes: Sequence[Episode], cameras: Sequence[str], known: Mapping[int, Footage]
) -> Checked:
    """`cameras` are downloaded, and other ones read where they are on this disk. `known` is the first one's footage."""
    recording = read_recording(dataset, episodes, cameras, known)
    fingerprints: dict[int, dict[str, str]] = {episode.index: {} for episode in episodes}
    for camera, videos in recording.videos.items():
        for index, video in videos.items():
            fingerprints[index][camera] = video.footage.fingerprint
    return Checked(run_checks(recording), fingerprints)
