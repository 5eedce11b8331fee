"""Derives everything else from the measurements, and writes the label file. No model is needed."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from topawr.assess.assessment import assess
from topawr.assess.curves import curves_of, is_flat
from topawr.assess.facts import stored_facts
from topawr.assess.signal import signal_of
from topawr.assess.success import success_scores
from topawr.assess.weighting.methods import advantages
from topawr.checks.registry import check_recording
from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.labelling.job import Job, Labelling
from topawr.labels.file import Labels
from topawr.labels.findings import write_findings
from topawr.labels.marks import Marks
from topawr.labels.match import Labelled
from topawr.labels.store import Store
from topawr.motion.measure import measure_motion
from topawr.support.arrays import Array
from topawr.support.console import warn


def publish(store: Store, job: Job, labels: Labels, measured: list[int]) -> Labelling:
    """Write the labels, with what the recording itself shows. The caller holds the store's lock.

    All the episodes in the file are looked at, since each is compared with the others.
    """
    labels = with_motion(job.outcomes.kept_in(replace(labels, witness=job.witness), store.path), job.dataset)
    if job.checks_recording:
        footage = {index: clip.footage for index, clip in job.clips.items()}
        write_findings(store.path, check_recording(job.dataset, _episodes(job.dataset, labels), job.cameras, footage))
    derive_and_write(store, job.dataset, labels, job.outcomes.marks)
    return Labelling(labels, measured, job.skipped)


def derive_and_write(store: Store, dataset: Dataset, labels: Labels, marks: Marks | None = None) -> None:
    labels = replace(labels, signal=asdict(signal_of(labels)))
    derived = derive(store.path, dataset, labels, marks or {})
    lengths = [measurement.length for measurement in labels.measurements.values()]
    derived |= {f"success_{name}": np.repeat(scores, lengths) for name, scores in success_scores(labels).items()}
    if is_flat(list(curves_of(labels).values())):
        warn("Progress is flat: every frame got the same score. These labels cannot weight training.")
    store.publish(dataset, labels, derived)


def derive(path: Path, dataset: Dataset, labels: Labels, marks: Marks) -> dict[str, Array]:
    """The columns of the label file at that path which say what training would use."""
    facts = stored_facts(_episodes(dataset, labels), Labelled(path, labels, labels.measurements))
    curves = list(curves_of(labels).values())
    return {
        "progress": np.concatenate([curve.progress for curve in curves]),
        "advantage": advantages(curves, labels.horizon),
        "weight": assess(replace(facts, marks=marks)).weights,
    }


def with_motion(labels: Labels, dataset: Dataset) -> Labels:
    """So that they can be assessed without the dataset. No joints are downloaded for this."""
    measurements = dict(labels.measurements)
    for index, motion in measure_motion(dataset, _episodes(dataset, labels)).items():
        measurements[index] = replace(measurements[index], notes=measurements[index].notes | motion.as_notes())
    return replace(labels, measurements=measurements)


def _episodes(dataset: Dataset, labels: Labels) -> Sequence[Episode]:
    return [episode for episode in dataset.episodes if episode.index in labels.measurements]
