"""The instructions that tuning shows: equivalent wordings of a task, and other tasks.

They have to be many. Shown only a few, the model learns those sentences, and not what they mean.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from topawr.research.tune.placing import Placing, read_placing
from topawr.rewards.method import Wording

# Each keeps the meaning of an instruction.
_TEMPLATES = (
    "Please {}.",
    "Your job is this: {}.",
    "Robot, {}!",
    "The goal: {}",
    "{}",
    "{}, and that is all.",
    "Here is what we want: {}.",
    "Now {}.",
    "On this table, {}.",
    "{} (no hurry)",
)
# Never learned. They stand in for held-out wordings where the user gives none.
_HELD_OUT_TEMPLATES = ("Go ahead and {}.", "What you have to do is to {}.", "With the arm, {}, and then stop.")
_OTHER_TASKS = (
    "Pick up the {thing} and place it in the {place}.",
    "Put the {thing} on the {place}.",
    "Grab the {thing} and drop it into the {place}.",
    "Take the {thing} out of the {place}.",
    "Move the {thing} to the left of the {place}.",
    "Lift the {thing}, then set it down beside the {place}.",
    "Into the {place}, slide the {thing}.",
    "The {thing} is to be pushed under the {place}.",
    "The {thing} is in the {place}.",
    "In the end, the {place} holds the {thing}.",
    "Wipe the {place} with the {thing}.",
    "Hang the {thing} over the {place}.",
    "Open the {place}.",
    "Close the {place} gently.",
    "Turn the {thing} upside down.",
    "Shake the {thing} twice.",
    "Press the {thing}.",
    "Cut the {thing} into pieces.",
)
# None of these is in the audit's other tasks, so those stay held out.
_THINGS = (
    "sock spoon key carrot screwdriver envelope candle shoe brush lemon battery napkin hammer coin rope mushroom glove "
    "comb feather whistle wallet scarf onion magnet ribbon teabag"
)
_PLACES = "drawer oven sink wardrobe saucepan toolbox fridge suitcase shelf lantern kettle backpack toaster dishwasher"
_LOOKS = "red green blue white black orange yellow purple pink silver brown striped wooden small long shiny"
# The shares of questions that have the task's own text, a template around their text, and another of the dataset's
# tasks as the wrong one.
_OWN, _FRAMED, _NEIGHBOUR = 0.25, 0.6, 0.5
# If the task puts a thing somewhere, this share of the remaining questions has a sentence from `placing`.
_PLACINGS = 0.7
_ONE_HELD_OUT_IN = 3


@dataclass(frozen=True)
class Texts:
    """For one task."""

    task: str
    # Other wordings of it.
    learned: list[str]
    held_out: list[Wording]
    # The dataset's other tasks, in their learned wordings too.
    neighbours: list[str]

    def right(self, rng: np.random.Generator) -> str:
        if rng.random() < _OWN:
            return self.task
        if self._placings and rng.random() < _PLACINGS:
            return _one(self._placings, rng).wording(rng)
        return _varied(_one([self.task, *self.learned], rng), rng)

    def wrong(self, rng: np.random.Generator) -> str:
        if self.neighbours and rng.random() < _NEIGHBOUR:
            return _varied(_one(self.neighbours, rng), rng)
        used = _words(" ".join([self.task, *self.learned]))
        thing, place, *looks = (
            _one([word for word in words.split() if word not in used] or ["other"], rng)
            for words in (_THINGS, _PLACES, _LOOKS, _LOOKS)
        )
        thing, place = (f"{x} {y}" if rng.random() < 0.5 else y for x, y in zip(looks, (thing, place), strict=True))
        if self._placings and rng.random() < _PLACINGS:
            return Placing(thing, place, self._placings[0].is_inside).wording(rng)
        return _varied(_one(_OTHER_TASKS, rng).format(thing=thing, place=place), rng)

    @cached_property
    def _placings(self) -> list[Placing]:
        return [placing for text in (self.task, *self.learned) if (placing := read_placing(text))]


def split_texts(tasks: Sequence[str], wordings: Mapping[str, Sequence[Wording]], seed: int) -> dict[str, Texts]:
    """A third of each task's wordings are held out, spread over their kinds."""
    held_out, learned = {}, {}
    for task in tasks:
        distinct = list({wording.text: wording for wording in wordings.get(task, ()) if wording.text != task}.values())
        shuffled = [distinct[place] for place in np.random.default_rng(seed).permutation(len(distinct))]
        held_out[task] = sorted(shuffled, key=lambda wording: wording.kind)[::_ONE_HELD_OUT_IN]
        learned[task] = [wording.text for wording in distinct if wording not in held_out[task]]
    # A text that differs only in its spelling, or that the user lists as a wording, is the same task.
    names = {task: {_words(text) for text in (task, *(x.text for x in wordings.get(task, ())))} for task in tasks}
    texts = {}
    for task in tasks:
        others = [other for other in tasks if not names[other] & names[task]]
        tested = held_out[task] or [Wording("other", _framed(task, template)) for template in _HELD_OUT_TEMPLATES]
        texts[task] = Texts(task, learned[task], tested, [x for other in others for x in (other, *learned[other])])
    return texts


def _one[T](choices: Sequence[T], rng: np.random.Generator) -> T:
    return choices[int(rng.integers(len(choices)))]


def _varied(text: str, rng: np.random.Generator) -> str:
    return _framed(text, _one(_TEMPLATES, rng)) if rng.random() < _FRAMED else text


def _framed(text: str, template: str) -> str:
    return template.format(text[:1].lower() + text[1:].rstrip(".!"))


def _words(text: str) -> tuple[str, ...]:
    return tuple(word for word in re.findall(r"\w+", text.casefold()) if word not in ("a", "an", "the"))
