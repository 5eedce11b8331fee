"""Describe & Assess (arXiv 2611.03622): describe the frames without knowing the task, then judge from the text.

A describer that knows the goal tends to see it reached. The judge sees the whole video, so scores are not causal.
"""

import re

from topawr.rewards import answers
from topawr.rewards.estimates import measured_by
from topawr.rewards.method import Estimate, Video
from topawr.rewards.models import Request
from topawr.rewards.scorer import Scorer
from topawr.vlm.model import Form

FRAMES = 8
_MOST_ENTITIES, _MOST_CONDITIONS = 6, 3
_ENTITY_WORDS = 5
_ENTITIES = (
    "\nThese frames show a robot that was given this task: {task}\nList up to 6 things in the scene, the robot's "
    "gripper among them. Name each in a few words, with no action or goal, one a line, from 'Object 1:' on."
)
_DESCRIBE = (
    "\nThe scene holds: {entities}.\nFor each frame, say in one sentence where these things are and what touches what. "
    "Report only what is visible, and guess no purpose. Answer with {count} lines, from 'Frame 1:' on."
)
_CONDITIONS = (
    "A robot was given this task: {task}\nThe scene holds: {entities}.\nState up to 3 visible conditions that all "
    "hold once the task is done, one a line, from 'Condition 1:' on."
)
_ASSESS = (
    "A robot was given this task: {task}\nIt is done when: {conditions}\nThese are descriptions of its attempt, in "
    "order.\n{descriptions}\nHow much of the task is done in each frame, as a whole percentage from 0 to 100? It may "
    "fall after a mistake. Answer with {count} lines and nothing else, from 'Frame 1:' on."
)


def estimate(video: Video) -> Estimate:
    count, task = len(video.order), video.task
    frames, names = answers.numbered_frames(video.order.tolist()), answers.labels("Frame", count)

    form = Form(answers.labels("Object", _MOST_ENTITIES), least=1, tokens_per_line=10)
    entities = _task_blind(answers.ask_lines(video.vlm, video.reel, [*frames, _ENTITIES.format(task=task)], form), task)
    things = "; ".join(entities) or "a robot and some objects"

    seen = answers.ask_lines(
        video.vlm, video.reel, [*frames, _DESCRIBE.format(entities=things, count=count)], Form(names)
    )

    form = Form(answers.labels("Condition", _MOST_CONDITIONS), least=1, tokens_per_line=24)
    conditions = answers.ask_lines(video.vlm, video.reel, [_CONDITIONS.format(task=task, entities=things)], form)

    lines = "\n".join(f"{name}: {text}" for name, text in zip(names, seen, strict=True))
    question = _ASSESS.format(task=task, conditions="; ".join(conditions), descriptions=lines, count=count)
    notes = {"entities": entities, "descriptions": seen, "conditions": conditions}
    return Estimate(answers.ask_shares(video.vlm, video.reel, [question], names), notes=notes)


def _task_blind(entities: list[str], task: str) -> list[str]:
    """The list was written with the task in view. Only short names pass, and none that repeats the task."""
    words, names = re.findall(r"\w+", task.lower()), []
    telling = {" ".join(words[:2]), *(" ".join(words[n : n + 4]) for n in range(len(words) - 3))}
    for entity in entities:
        name = re.split(r"[(:;,.]| - ", entity)[0].strip()
        its_words = re.findall(r"\w+", name.lower())
        if 0 < len(its_words) <= _ENTITY_WORDS and not any(phrase in " ".join(its_words) for phrase in telling):
            names.append(name)
    return list(dict.fromkeys(names))


def make(request: Request) -> Scorer:
    prompt, requests = "\n".join([_ENTITIES, _DESCRIBE, _CONDITIONS, _ASSESS]), (4, 4 * answers.ATTEMPTS)
    return Scorer("describe", measured_by(estimate), request.models, prompt, frames=FRAMES, requests=lambda _: requests)
