"""Scores of how done the task looks at an episode's end. They rank episodes; only known outcomes give a threshold."""

import numpy as np
from numpy.typing import ArrayLike

from topawr.assess.curves import curves_of
from topawr.labels.file import Labels
from topawr.labels.measurement import GIVEN_WEIGHT
from topawr.labels.readings import READINGS, reading, voc
from topawr.support.arrays import Array

_TERMS = ("completion_change", "yes_margin")


def success_scores(labels: Labels) -> dict[str, Array]:
    """One value for each episode, the score to prefer first (Chen et al. 2026, arXiv 2602.19313).

    v1 is the mean log P(True) of the last three prefixes. v2 is the sum of two terms, each standardised over the
    episodes: the first-to-last change of a complete-against-incomplete margin, and a Yes-against-No margin on the
    whole video. Other methods have their final progress, and GVL, as in its paper, its VOC. Given weights
    have their mean.
    """
    measurements = list(labels.measurements.values())
    if labels.progress_from == GIVEN_WEIGHT:
        return {"mean_weight": np.array([reading(each, GIVEN_WEIGHT).mean() for each in measurements])}
    if labels.progress_from not in READINGS:
        curves = [curve.progress[curve.anchors] for curve in curves_of(labels).values()]
        final = {"final": np.array([curve[-1] for curve in curves])}
        return {"voc": np.array([voc(curve) for curve in curves])} | final if labels.settings.reward == "gvl" else final
    v1 = {"v1": np.array([reading(measurement, "logp")[-3:].mean() for measurement in measurements])}
    terms = np.array([[m.notes.get("success", {}).get(term, np.nan) for term in _TERMS] for m in measurements])
    if np.isnan(terms).all():
        return v1
    v2 = {"v2": ((terms - np.nanmean(terms, axis=0)) / (np.nanstd(terms, axis=0) + 1e-9)).sum(axis=1)}
    return v1 | v2 if np.isnan(terms).any() else v2 | v1


def roc_auc(scores: ArrayLike, successes: ArrayLike) -> float | None:
    """The chance that a success outscores a non-success; a tie counts half."""
    values, good = np.asarray(scores, float), np.asarray(successes, bool)
    if good.all() or not good.any():
        return None
    return float((np.sign(values[good, None] - values[~good]).mean() + 1) / 2)
