"""Dataset profiles: a short name for a dataset how to label it, and what its joints are."""

import fnmatch
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from topawr.data.so_arm import UNITS, stated_keys
from topawr.support import config, workspace
from topawr.support.console import note
from topawr.support.errors import TopawrError, unknown_choice
from topawr.support.files import shown


@dataclass
class DatasetProfile:
    """A file in `datasets/`. Each key from `camera` to `outcomes` is the flag of that name, which wins over it."""

    repo_id: str
    root: Path | None = None
    camera: str | None = None
    task: str | None = None
    # Such as 0-9,12 or [0, 3].
    episodes: Any = None
    # A file's path, or what such a file would hold.
    wordings: Any = None
    subtasks: Any = None
    outcomes: Path | None = None
    # For a recording without LeRobot's names: which of the arm's joints each number of its action is, in order.
    joints: list[str] | None = None
    # Of its joints: degrees, range (-100 to 100) or radians.
    units: str | None = None

    def __post_init__(self) -> None:
        if self.joints is not None:
            stated_keys(self.joints)
        self.units = self.units and self.units.strip().lower()
        if self.units not in (None, *UNITS):
            raise unknown_choice("units", self.units, UNITS)


def dataset_profile(
    given: str | Path | None, root: str | Path | None = None, defaults: Sequence[workspace.Entry] = ()
) -> DatasetProfile:
    """For a profile's name, a folder or a Hub id. If none is given, the first of `defaults`."""
    if given is None and root is None:
        if not defaults:
            raise TopawrError(
                "No dataset was given, and none has been used in this working directory.",
                "Give --repo-id user/dataset, or to `topawr train` dataset.repo_id=user/dataset. "
                "If you have none, `topawr record` makes one.",
            )
        note(f"Using the latest dataset here that fits: {defaults[0].repo_id} in {shown(Path(defaults[0].root))}")
        return DatasetProfile(defaults[0].repo_id, Path(defaults[0].root))
    if given is None:
        return DatasetProfile(str(root))
    text, path = str(given), Path(given).expanduser()
    profile = DatasetProfile(text)
    if not path.is_dir() and (config.is_yaml(path) or text in config.available("datasets")):
        profile = config.load(DatasetProfile, "datasets", config.find("datasets", text))
    return replace(profile, root=Path(root)) if root else profile


def expand(names: Iterable[str | Path]) -> list[str]:
    """A name with * stands for every profile that it matches."""
    known, expanded = sorted(config.available("datasets")), []
    for name in map(str, names):
        matches = fnmatch.filter(known, name) if "*" in name else [name]
        if not matches:
            raise unknown_choice("dataset profile", name, known)
        expanded += matches
    return list(dict.fromkeys(expanded))
