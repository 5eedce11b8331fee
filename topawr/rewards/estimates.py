"""Measures with a function from a video to its progress, by running it again for each control and wording."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from topawr.labels.measurement import ESTIMATE, Measurement
from topawr.labels.readings import OTHER_TASK, column
from topawr.rewards.controls import control
from topawr.rewards.method import Estimate, Extras, Video
from topawr.support.errors import EpisodeError, first_line
from topawr.vlm.model import Advance

type Estimator = Callable[[Video], Estimate | ArrayLike]


def measured_by(estimator: Estimator) -> Callable[[Video, Extras, Advance], Measurement]:
    return partial(_measure, estimator)


def _measure(estimator: Estimator, video: Video, extras: Extras, advance: Advance) -> Measurement:
    # A control is averaged over the same wordings as the real video, or their differences would count as signal.
    averaged = {name: extras.wordings if extras.average and name != OTHER_TASK else () for name in extras.controls}
    share = 1 / (1 + len(extras.wordings) + sum(1 + len(wordings) for wordings in averaged.values()))

    def run(shown: Video) -> Estimate:
        try:
            result = estimator(shown)
        finally:
            advance(share)
        estimate = result if isinstance(result, Estimate) else Estimate(result)
        return replace(estimate, progress=finite_numbers(estimate.progress, len(video.order)))

    def attempt(shown: Video) -> NDArray | None:
        """A control or a wording with no answer is left out; the episode's own value stands."""
        try:
            return np.asarray(run(shown).progress)
        except EpisodeError:
            return None

    real = run(video)
    values = {name: finite_numbers(numbers, len(video.order)) for name, numbers in real.columns.items()}
    curves = [np.asarray(real.progress), *(attempt(replace(video, task=wording.text)) for wording in extras.wordings)]
    answered = [curve for curve in curves if curve is not None]
    values[ESTIMATE] = np.mean(answered, axis=0) if extras.average else answered[0]
    for name, wordings in averaged.items():
        shown = control(video, name)
        texts = [wording.text for wording, curve in zip(wordings, curves[1:], strict=False) if curve is not None]
        of_control = [attempt(replace(shown, task=text)) for text in (shown.task, *texts)]
        if all(curve is not None for curve in of_control):
            values[column(name, ESTIMATE)] = np.mean(np.array(of_control), axis=0)
    finals = [None if curve is None else float(curve[-1]) for curve in curves]
    notes = json_notes(real) | ({"wording_scores": finals} if extras.wordings else {})
    return Measurement(video.footage.fingerprint, video.task, len(video.footage), video.sampled, values, notes)


def json_notes(estimate: Estimate) -> dict[str, Any]:
    return json.loads(json.dumps(estimate.notes, default=str))


def finite_numbers(values: ArrayLike, count: int) -> NDArray[np.float32]:
    remedy = "It must give one finite number for each frame."
    try:
        numbers = np.asarray(values, np.float32)
    except (ValueError, TypeError) as error:
        raise EpisodeError(f"The reward did not give numbers: {first_line(error)}.", remedy) from error
    if numbers.shape != (count,) or not np.isfinite(numbers).all():
        raise EpisodeError(f"The reward gave {np.isfinite(numbers).sum()} finite values for {count} frames.", remedy)
    return numbers
