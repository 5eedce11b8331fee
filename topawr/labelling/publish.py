"""Derives everything else from the measurements, and writes the label file. No model is needed."""

from dataclasses import asdict, replace

import numpy as np

from topawr.assess.curves import curves_of, is_flat
from topawr.assess.marked import marked_weights
from topawr.assess.signal import curves_to_weigh, signal_of
from topawr.assess.success import success_scores
from topawr.assess.weighting.methods import Weighting, advantages, effective_sample_size
from topawr.data.dataset import Dataset
from topawr.labelling.job import Job, Labelled
from topawr.labelling.motion import with_motion_notes
from topawr.labels.file import Labels
from topawr.labels.marks import NO_MARK, Marks
from topawr.labels.store import Store
from topawr.support.console import warn


def publish(store: Store, job: Job, labels: Labels, measured: list[int]) -> Labelled:
    """Write the labels, with what the job knows of each episode besides."""
    noted = {index: job.outcomes.noted(index, measurement) for index, measurement in labels.measurements.items()}
    labels = with_motion_notes(replace(labels, measurements=noted), job.dataset)
    return Labelled(labels, measured, job.skipped, derive_and_write(store, job.dataset, labels, job.outcomes.marks))


def derive_and_write(store: Store, dataset: Dataset, labels: Labels, marks: Marks | None = None) -> float:
    """Derive progress, weights and the verdict over all episodes and write them. Returns the effective sample size."""
    rates, signal = {episode.index: episode.fps for episode in dataset.episodes}, signal_of(labels)
    curves = [replace(curve, fps=rates[index]) for index, curve in curves_of(labels).items()]
    marked = [(marks or {}).get(index, NO_MARK) for index in labels.measurements]
    derived = {
        "progress": np.concatenate([curve.progress for curve in curves]),
        "advantage": advantages(curves, labels.horizon),
        "weight": marked_weights(curves_to_weigh(curves, labels, signal), marked, labels.horizon, Weighting()),
    }
    lengths = [len(curve.progress) for curve in curves]
    derived |= {f"success_{name}": np.repeat(scores, lengths) for name, scores in success_scores(labels).items()}
    if is_flat(curves):
        warn("Progress is flat: every frame got the same score. These labels cannot weight training.")
    store.publish(dataset, replace(labels, signal=asdict(signal)), derived)
    return effective_sample_size(derived["weight"])
