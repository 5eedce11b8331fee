"""ProgressCompass (arXiv 2609.36684): a long task, one step at a time.

Progress is (finished steps + progress within the step) / steps. A reward scores a step alone, from the frame at which
the one before ended, and proposes its end. Given subtasks, the first proposal stands. Without them an orienter plans
the steps and says what each will change, and a verifier has to see that change before the navigator moves on.

The reward here is TOPReward. `compass_around.py` puts the same navigator around any other.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from topawr.labels.measurement import STEP
from topawr.labels.readings import FROZEN
from topawr.rewards import answers, topreward
from topawr.rewards.controls import control
from topawr.rewards.estimates import measured_by
from topawr.rewards.method import Estimate, Video
from topawr.rewards.models import Request
from topawr.rewards.scorer import Scorer
from topawr.support.arrays import Array
from topawr.vlm.model import Form

MOST_STEPS = 12
# Proposals that the verifier looks at for one step.
PROPOSALS = 3
# Nats. A step can have ended where True beats False, and has gained this much more than on a frozen video.
_LEAST_GAIN = 1.0
# It has ended once the next prefix adds less than this share of the gain.
_PLATEAU = 0.05

_PLAN = (
    "\nThis is the scene before a robot starts this task: {task}\nSplit the task into the fewest steps, at most 12, "
    "each of which ends in a change that can be seen. List a repeated step each time. Answer only with one instruction "
    "a line, from 'Step 1:' on."
)
_ORIENT = (
    "\nThis is the scene now. The robot's task is: {task}\nDone so far: {done}\nIts present step is: {step}\nWhat "
    "visible change will show that this step has ended? Answer with one line that begins 'Change:'."
)
PLANNING_PROMPTS = (_PLAN, _ORIENT)
_VERIFY = (
    "The above video shows a scene before and after. Has this change happened: {task} Answer Yes or No. The answer is:"
)


@dataclass
class Step:
    text: str
    # What the orienter expects it to change.
    change: str | None = None
    # Seconds. None for a step that was never reached, or never confirmed.
    start: float | None = None
    end: float | None = None


@dataclass(frozen=True)
class StepScore:
    # The step's first frame, and each later one that was scored; and what the reward has gained by then.
    lasts: NDArray[np.int64]
    gain: Array
    # The places in those lists at which the step may have ended, the earliest first.
    proposals: Iterator[int]
    # The progress within the step if it never ends, from a reward that can say so.
    unfinished: Array | None = None


# It gets the video, the step's first frame, the step's number and all the steps.
type StepScorer = Callable[[Video, int, int, list[Step]], StepScore]
# It gets the video, the step's first and last frame, and the change that it should see.
type Verifier = Callable[[Video, int, int, str], bool]


def estimate(video: Video) -> Estimate:
    return navigate(video, _score_step, _is_verified)


def navigate(video: Video, score_step: StepScorer, verify: Verifier) -> Estimate:
    """Each turn either ends the loop or takes up a step and at least one frame, so it terminates."""
    steps = [Step(text) for text in video.subtasks or _plan(video)]
    count = len(video.order)
    done, current = np.zeros(count), np.zeros(count)
    start = 0
    for number, step in enumerate(steps):
        if start == count - 1:
            break
        current[start + bool(number) :], step.start = number, float(video.times[start])
        if not video.subtasks:
            step.change = _orient(video, start, steps[:number], step)
        score = score_step(video, start, number, steps)
        lasts, ends = score.lasts, islice(score.proposals, PROPOSALS)
        end = next((end for end in ends if step.change is None or verify(video, start, lasts[end], step.change)), None)
        if end is None:
            if score.unfinished is not None:
                done[start:] = number + np.interp(np.arange(start, count), lasts, score.unfinished)
            break
        within = np.clip(score.gain[: end + 1] / score.gain[end], 0, 1)
        done[start:] = number + np.interp(np.arange(start, count), lasts[: end + 1], within)
        start, step.end = int(lasts[end]), float(video.times[lasts[end]])
    return Estimate(done / len(steps), {STEP: current}, {"steps": [vars(step) for step in steps]})


def _plan(video: Video) -> list[str]:
    form = Form(answers.labels("Step", MOST_STEPS), least=1, tokens_per_line=24)
    return answers.ask_lines(video.vlm, video.reel, [int(video.order[0]), _PLAN.format(task=video.task)], form)


def _orient(video: Video, start: int, finished: list[Step], step: Step) -> str:
    done = "; ".join(earlier.text for earlier in finished) or "nothing"
    parts: list[str | int] = [int(video.order[start]), _ORIENT.format(task=video.task, done=done, step=step.text)]
    return answers.ask_lines(video.vlm, video.reel, parts, Form(("Change",), tokens_per_line=30))[0]


def _score_step(video: Video, start: int, number: int, steps: list[Step]) -> StepScore:
    """The gain of each prefix is over the first frame, frozen."""
    text = steps[number].text
    rest = replace(video, task=text, order=video.order[start:], times=video.times[start:] - video.times[start])
    whole, lasts = topreward.in_blocks(rest)
    logprobs = video.vlm.ask(video.reel, [topreward.query(whole), topreward.query(control(whole, FROZEN))])
    topreward.require_numbers(logprobs)
    real, frozen = (table @ [1.0, -1.0] for table in logprobs)
    later = lasts > 0
    margin, gain = np.append(frozen[0], real[later]), np.append(0, (real - frozen)[later])
    return StepScore(start + np.append(0, lasts[later]), gain, _proposals(margin, gain))


def _proposals(margin: Array, gain: Array) -> Iterator[int]:
    """The earliest first: a step that is done twice ends the first time."""
    for place in range(1, len(gain)):
        rising = place + 1 < len(gain) and gain[place + 1] - gain[place] >= _PLATEAU * gain[place]
        if margin[place] > 0 and gain[place] >= _LEAST_GAIN and not rising:
            yield place


def _is_verified(video: Video, start: int, end: int, change: str) -> bool:
    places = np.repeat([start, end], video.vlm.frames_per_block)
    pair = replace(video, task=change, order=video.order[places], times=np.arange(len(places)) / 2)
    (logprobs,) = video.vlm.ask(video.reel, [topreward.query(pair, _VERIFY, (" Yes", " No"), (-1,))])
    topreward.require_numbers([logprobs.max(axis=1)])  # an answer that a server does not list is below the other
    return bool(logprobs[0, 0] > logprobs[0, 1])


def _requests(frames: int) -> tuple[int, int]:
    """Usually four steps, each scored over what is left of the video."""
    most = answers.ATTEMPTS + MOST_STEPS * (answers.ATTEMPTS + frames + 1 + PROPOSALS)
    return 9 + round(2.5 * frames), most


def make(request: Request) -> Scorer:
    prompt = "\n".join([topreward.PROMPT, *PLANNING_PROMPTS, _VERIFY])
    return Scorer("compass", measured_by(estimate), request.models, prompt, takes_subtasks=True, requests=_requests)
