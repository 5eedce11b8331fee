"""`compass+NAME`: the compass loop around any reward that gives progress for one video and one instruction."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from topawr.labels.measurement import ESTIMATE
from topawr.rewards import answers
from topawr.rewards.estimates import measured_by
from topawr.rewards.method import Demonstration, Estimate, Extras, Video
from topawr.rewards.models import Models
from topawr.rewards.published import compass
from topawr.rewards.published.compass import Step, StepScore
from topawr.rewards.published.demonstration import Comparing
from topawr.rewards.sampling import spread
from topawr.rewards.scorer import Scorer
from topawr.support.arrays import Array
from topawr.vlm.model import Form, Reel, ignore

# Shares of a step. It may have ended where the reward stops rising at the first, or peaks at the second and then
# stays lower by the third.
_HIGH, _PEAK, _DROP = 0.85, 0.5, 0.2
# A rise of less than this is none.
_FLAT = 0.02
_VERIFY = (
    "\nThese pictures show a scene before, during and after one step of a robot's work. Has this change happened "
    "between the first and the last: {change}\nAnswer with one line, 'Answer: yes' or 'Answer: no'."
)


def chained(inner: Scorer, planner: Models) -> Scorer:
    """The planner is loaded only for an episode without subtasks."""

    def estimate(video: Video) -> Estimate:
        def score_step(_: Video, start: int, number: int, steps: list[Step]) -> StepScore:
            return _score_step(inner, video, start, number, steps)

        if video.subtasks:
            return compass.navigate(video, score_step, _is_verified)
        # A reel keeps what one model has made of its frames, so another model needs its own.
        reel = video.reel if video.model is planner.vlm else Reel(video.reel.frames)
        found = compass.navigate(replace(video, model=planner.vlm, reel=reel), score_step, _is_verified)
        return replace(found, notes=found.notes | {"planner": planner.source.name})

    def requests(frames: int) -> tuple[int, int]:
        """Usually four steps, each scored over what is left of the video."""
        usual, most = inner.requests(min(frames, inner.frames or frames))
        planning = answers.ATTEMPTS * (1 + compass.MOST_STEPS * (1 + compass.PROPOSALS))
        return 9 + round((4 if inner.frames else 2.5) * usual), planning + compass.MOST_STEPS * most

    prompt = "\n".join([inner.prompt, *compass.PLANNING_PROMPTS, _VERIFY, str(planner.options.model or "")])
    return replace(
        inner,
        name=f"compass+{inner.name}",
        measure_video=measured_by(estimate),
        prompt=prompt,
        frames=None,
        takes_subtasks=True,
        requests=requests,
        planner=planner,
    )


def _score_step(inner: Scorer, video: Video, start: int, number: int, steps: list[Step]) -> StepScore:
    left = len(video.order) - start
    lasts = start + spread(left, inner.frames or left)
    times, text = video.times[lasts] - video.times[start], steps[number].text
    rest = replace(video, task=text, subtasks=(), order=video.order[lasts], times=times)
    if isinstance(inner, Comparing) and len(steps) > 1:
        whole = video.demonstration or Demonstration(video.footage)
        rest = replace(rest, demonstration=replace(whole, part=(number, len(steps))))
    curve = inner.measure_video(rest, Extras(), ignore).values[ESTIMATE].astype(float)
    if curve.min() < 0 or curve.max() > 1:  # not shares, so its highest value stands for a finished step
        curve = (curve - curve[0]) / (curve.max() - curve[0] or np.inf)
    gain = np.append(0, curve[1:].clip(0, 1))
    proposals = _proposals(gain, curve[0], steps[number].change is not None)
    # A step that looks done already, as a repeated one does, has gained only what it gains after its lowest point.
    risen = gain - np.minimum.accumulate(curve.clip(0, 1))
    return StepScore(lasts, gain, proposals, risen.clip(0, _HIGH))


def _proposals(gain: Array, first: float, is_checked: bool) -> Iterator[int]:
    """The paper's three kinds: a high score, the peak before a lasting drop, and the video's end.

    The end is only for a verifier to judge, or a video that stops early would finish its step. A step that looks
    done from its `first` frame on has not been done again, and one plateau is one proposal.
    """
    lowest, last = first, 0
    for place in range(1, len(gain)):
        value, after = gain[place], gain[place + 1 : place + 3]
        lowest = min(lowest, value)
        has_stopped = not len(after) or after[0] - value < _FLAT
        has_dropped = len(after) == 2 and value >= _PEAK and after.max() <= value - _DROP
        if value - lowest >= _DROP and ((value >= _HIGH and has_stopped) or has_dropped):
            lowest, last = value, place
            yield place
    if is_checked and last < len(gain) - 1 and gain[-1] > 0:
        yield len(gain) - 1


def _is_verified(video: Video, start: int, end: int, change: str) -> bool:
    """By a written answer, since a server that suits these rewards may give no log-probabilities."""
    pictures = video.order[[start, (start + end) // 2, end]].tolist()
    parts = [*pictures, _VERIFY.format(change=change)]
    (answer,) = answers.ask_lines(video.vlm, video.reel, parts, Form(("Answer",), tokens_per_line=4))
    return bool(re.match(r"\W*yes\b", answer, re.IGNORECASE))
