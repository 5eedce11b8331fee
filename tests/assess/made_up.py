"""Episodes of straight lines, with a scripted reward. They need no file, so `assess` takes a millisecond."""

from dataclasses import replace

import numpy as np

from topawr.assess.assessment import assess_together
from topawr.assess.facts import Facts
from topawr.assess.takes import Take
from topawr.assess.weighting.methods import Weighting
from topawr.labels.file import Labels
from topawr.labels.measurement import ESTIMATE, FOREIGN, Measurement, Settings
from topawr.labels.motion import Motion
from topawr.support.arrays import spans_of

FPS = 10


def episode(seconds, progress, still=(), outcome=None, task="task", notes=None, findings=(), **motion):
    """`still` is in seconds too. The other spans are in frames."""
    length = round(seconds[-1] * FPS) + 1
    anchors = np.unique([*range(0, length, 5), length - 1])
    values = {ESTIMATE: np.interp(anchors / FPS, seconds, progress).astype(np.float32)}
    stops = tuple((round(start * FPS), round(end * FPS) + 1) for start, end in still)
    ends = tuple(frame for first, stop in stops for frame in (first, stop - 1))
    measurement = Measurement("", task, length, anchors, values, notes or {})
    return Take(0, task, length, FPS, measurement, Motion(stops, ends, **motion), tuple(findings), outcome)


GOOD = [episode([0, 10], [0, 1])] * 8


def with_noise(take, values):
    noisy = {ESTIMATE: take.measurement.values[ESTIMATE] + values}
    return replace(take, measurement=replace(take.measurement, values=noisy))


def facts_of(takes, marks=None, **labelled):
    """`labelled` are more fields of the labels."""
    takes = [replace(x, index=n, measurement=replace(x.measurement, fingerprint=str(n))) for n, x in enumerate(takes)]
    settings = Settings(FOREIGN, "scripted", "", "", (), "", 2, None)
    labels = Labels(settings, ESTIMATE, 20, {take.index: take.measurement for take in takes}, **labelled)
    return Facts(takes, labels, marks or {})


def assessed(takes, marks=None, method="auto", **labelled):
    (assessment,) = assess_together([facts_of(takes, marks, **labelled)], Weighting(method), 20)
    return list(assessment.episodes.values())


def removed(*takes, among=GOOD, **more):
    """Of the first one: each reason's spans."""
    reasons = assessed([*takes, *among], **more)[0].reasons
    return {reason: spans_of(reasons == reason) for reason in dict.fromkeys(reasons) if reason}
