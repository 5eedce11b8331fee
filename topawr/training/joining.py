"""Lets another recording's joints join the main one's: the same numbers must mean the same pose."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from topawr.data.dataset import Dataset
from topawr.data.demos import ACTION, STATE, Demo, feature_names
from topawr.data.provenance import Provenance, read_provenance
from topawr.data.so_arm import as_keys, joints_for, places
from topawr.hardware.calibration import Calibration, in_degrees
from topawr.support.console import note
from topawr.support.errors import TopawrError


def joined(
    main: Dataset, example: Demo, extra: Dataset, demos: list[Demo], stated: tuple[str | None, str | None]
) -> list[Demo]:
    """The `demos` of `extra`, in the units and from the zero of `main`. `stated` are the units that the user gave."""
    ours, theirs = _form(main, example), _form(extra, demos[0])
    for key in ours:
        if theirs[key] != ours[key]:
            raise cannot_join(main, extra, f"its {key} is {theirs[key]}, not {ours[key]}")
    wanted, noted = read_provenance(main.root), read_provenance(extra.root)
    if wanted and noted and wanted != noted and len(wanted.calibrations) == len(noted.calibrations) > 0:
        note(f"{extra.repo_id} has another calibration or other units, so its joints are converted.")
        return [_converted(extra, demo, noted, wanted) for demo in demos]
    units, its_units = wanted.units if wanted else stated[0], noted.units if noted else stated[1]
    if units and its_units and units != its_units:
        raise cannot_join(main, extra, f"its joints are in {its_units}, not {units}")
    return demos


def cannot_join(main: Dataset, extra: Dataset, why: str) -> TopawrError:
    return TopawrError(
        f"{extra.repo_id} cannot join {main.repo_id}: {why}.",
        "Datasets that train together need the same rate, joints and units.",
    )


def _form(dataset: Dataset, demo: Demo) -> dict[str, object]:
    joints = {key: feature_names(dataset, key) or f"{x.shape[1]} values" for key, x in demo.columns.items()}
    return {"fps": dataset.fps, **joints}


def _converted(dataset: Dataset, demo: Demo, noted: Provenance, wanted: Provenance) -> Demo:
    then, now = ([Calibration(Path(), joints) for joints in x.calibrations] for x in (noted, wanted))
    (factor, zero), (unit, _) = in_degrees(then, now, noted.units), in_degrees(now, now, wanted.units)
    columns = dict(demo.columns)
    for key in (STATE, ACTION):
        order = places(joints_for(len(zero)).keys, as_keys(feature_names(dataset, key)))
        order = np.arange(len(zero)) if order is None else order
        columns[key] = ((columns[key] * factor[order] + zero[order]) / unit[order]).astype(np.float32)
    return replace(demo, columns=columns)
