"""Many wordings of the most common task, which puts a thing in or on a place.

The same sentences are also filled with other things and places. So only the nouns tell this task from another.
"""

import re
from dataclasses import dataclass

import numpy as np

_TAKE = ("pick up", "grab", "grasp", "take", "lift", "grip", "get", "fetch")
_PUT = ("put", "place", "drop", "set", "lay", "leave", "position", "stow")
_IN, _ON = ("in", "into", "inside"), ("on", "onto", "on top of")
# A noun and its adjectives. With one of these other words, the task says more than our sentences would.
_NOUN = r"(?:the |an? )?((?:(?!(?:the|and|then|from|with|of|to|in|on|all|each|both|up|down|back)\b)[\w-]+ ?){1,4}?)"
_TASK = re.compile(
    rf"(?:(?:pick|{'|'.join(_TAKE)}) (?:up )?{_NOUN}(?: up)?,? (?:and )?(?:then )?(?:{'|'.join(_PUT)}) it"
    rf"|(?:stack|{'|'.join(_PUT)}) {_NOUN}) ({'|'.join(_IN + _ON)}) {_NOUN}"
)
_SENTENCES = (
    "{take} the {thing} and {put} it {to} the {place}.",
    "{put} the {thing} {to} the {place}.",
    "The {thing} goes {to} the {place}.",
    "The {thing} should be {at} the {place}.",
    "Make sure that the {thing} is {at} the {place}.",
    "I want the {thing} {at} the {place}.",
    "The {place} is where the {thing} belongs.",
    "The {place} now holds the {thing}.",
    "{take} the {thing}. Then {put} it {to} the {place}.",
    "Find the {thing}, and {put} it {to} the {place}.",
    "At the end the {thing} sits {at} the {place}.",
    "Can the {thing} go {to} the {place}?",
    "There is the {thing} {at} the {place}.",
    "Using the gripper, {put} the {thing} {to} the {place}",
    "{thing} {to} {place}",
    "The robot must {put} the {thing} {to} the {place}.",
    "The {thing} was moved to the {place}.",
    "To the {place}, carry the {thing}.",
    "Once you have the {thing}, {put} it {to} the {place}.",
    "The {thing} needs to end {at} the {place}.",
    "The {place} receives the {thing}.",
    "Would you {put} the {thing} {to} the {place} for me?",
)
_VAGUE_NOUNS = ("thing", "object", "item")
# The share of things and places that lose their adjectives or their noun.
_VAGUE = 0.3


@dataclass(frozen=True)
class Placing:
    thing: str
    place: str
    is_inside: bool

    def wording(self, rng: np.random.Generator) -> str:
        prepositions = _IN if self.is_inside else _ON
        take, put, to = (rng.choice(words) for words in (_TAKE, _PUT, prepositions))
        thing, place = _named(self.thing, rng), _named(self.place, rng)
        if thing == place:  # as for two cubes
            thing, place = self.thing, self.place
        text = str(rng.choice(_SENTENCES)).format(
            take=take, put=put, to=to, at=prepositions[0], thing=thing, place=place
        )
        return text[0].upper() + text[1:]


def read_placing(text: str) -> Placing | None:
    """None if the text is another kind of task, or says anything more."""
    if not (found := _TASK.fullmatch(" ".join(text.lower().rstrip(".! ").split()))):
        return None
    taken, put, preposition, place = found.groups()
    return Placing((taken or put).strip(), place, preposition in _IN)


def _named(noun: str, rng: np.random.Generator) -> str:
    *adjectives, last = noun.split()
    if not adjectives or rng.random() > _VAGUE:
        return noun
    return last if rng.random() < 0.5 else " ".join([*adjectives, rng.choice(_VAGUE_NOUNS)])
