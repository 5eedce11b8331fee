"""Keeps each measurement the moment it is made, so that runs resume and shards merge."""

import glob
import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
from filelock import FileLock

from topawr.data.dataset import Dataset
from topawr.labels.file import Labels, read_labels, write_labels
from topawr.labels.measurement import Key, Measurement, Settings
from topawr.support.arrays import Array
from topawr.support.console import note
from topawr.support.errors import TopawrError, first_line
from topawr.support.files import replacing, unused_path, write_json


class Store:
    """One label file, and the measurements with the same settings that are not yet in it."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path = path
        self._settings = settings
        self._parts = path.with_name(f".{path.stem}.topawr-parts")
        self._prefix = _digest({key: x for key, x in asdict(settings).items() if key != "options" or x})
        with self._writing():  # found out now, not after the first episode
            self._parts.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held from `held` to `publish`, so that shards that end together lose nothing."""
        with self._writing(), FileLock(self._parts / "lock"):
            yield

    def held(self) -> dict[Key, Measurement]:
        """From this label file, from any beside it with the same settings, and from the parts."""
        files = []
        for file in sorted(set(self.path.parent.glob("*.parquet")) - {self.path}):
            with suppress(TopawrError):  # another program's scores
                files.append(read_labels(file))
        same = [labels for labels in (*files, self._published()) if labels and labels.settings == self._settings]
        held = {item.key: item for labels in same for item in labels.measurements.values()}
        for file in self._parts.glob(f"{self._prefix}-*.json"):
            with suppress(ValueError, KeyError, TypeError, AttributeError):  # a damaged part is measured again
                part = json.loads(file.read_bytes())
                values = {name: np.array(column, np.float32) for name, column in part["values"].items()}
                measurement = Measurement(**part | {"anchors": np.array(part["anchors"]), "values": values})
                held[measurement.key] = measurement
        return held

    def missing(self) -> dict[int, str]:
        old = self._published()
        return old.missing if old and old.settings == self._settings else {}

    def add(self, measurement: Measurement) -> None:
        values = {name: column.tolist() for name, column in measurement.values.items()}
        with self._writing():
            part = asdict(measurement) | {"anchors": measurement.anchors.tolist(), "values": values}
            write_json(self._part(measurement), part)

    def publish(self, dataset: Dataset, labels: Labels, derived: Mapping[str, Array]) -> None:
        """Write the label file. An older one that holds anything else is kept under another name."""
        for left in self.path.parent.glob(f".{glob.escape(self.path.stem)}.parquet.*.tmp"):  # by a killed run
            left.unlink()
        old = self._published()
        if old and (old.settings != labels.settings or old.by_key.keys() - labels.by_key.keys()):
            backup = unused_path(self.path.with_stem(f"{self.path.stem}-earlier"))
            with replacing(backup) as scratch:
                shutil.copyfile(self.path, scratch)
            note(f"The earlier labels have other settings or episodes. They are kept as {backup}")
        write_labels(self.path, dataset, labels, derived)
        for measurement in labels.measurements.values():
            self._part(measurement).unlink(missing_ok=True)

    def _published(self) -> Labels | None:
        return read_labels(self.path) if self.path.exists() else None

    def _part(self, measurement: Measurement) -> Path:
        return self._parts / f"{self._prefix}-{_digest(measurement.key)}.json"

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TopawrError(
                f"Cannot write labels in {self.path.parent}: {error.strerror or first_line(error)}.",
                "Free some space or give --out DIR. Finished episodes are kept, and a rerun continues.",
            ) from error


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
