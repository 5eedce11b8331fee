"""What `topawr record` notes in a dataset, because LeRobot does not: the joints' units and the calibration."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator
from pydantic.dataclasses import dataclass

from topawr.data.so_arm import JOINTS, Units
from topawr.support.files import read_versioned, write_json

FORMAT_VERSION = 1
PROVENANCE_FILE = "meta/topawr.json"


def _complete(joints: dict[str, dict[str, int]]) -> dict[str, dict[str, int]]:
    for joint in JOINTS:
        entry = joints.get(joint, {})
        if "homing_offset" not in entry or not entry.get("range_min", 0) < entry.get("range_max", 0):
            raise ValueError(f"{joint} has no homing_offset or no range")
    return joints


# The content of one arm's calibration file.
Calibrated = Annotated[dict[str, dict[str, int]], AfterValidator(_complete)]


@dataclass(frozen=True)
class Provenance:
    units: Units
    # One for each arm. The simulator has none.
    calibrations: list[Calibrated]

    def save(self, root: Path) -> None:
        write_json(root / PROVENANCE_FILE, {"format_version": FORMAT_VERSION, **asdict(self)})


def read_provenance(root: Path) -> Provenance | None:
    remedy = "Restore it, or delete it and state the units when you are asked."
    return read_versioned(root / PROVENANCE_FILE, FORMAT_VERSION, lambda content: Provenance(**content), remedy)
