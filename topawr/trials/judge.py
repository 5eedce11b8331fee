"""A model that says whether a trial succeeded."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from topawr.data.demos import Observation

# By their names in --judge.
MODELS = {"vlm": "VLM", "fitted": "fitted reward"}


class Assessment(NamedTuple):
    success: bool
    sure: bool


class Judge(Protocol):
    @property
    def cameras(self) -> Sequence[str]:
        """Those that it has to see."""

    def watch(self, tick: int, observation: Observation) -> None:
        """Called in the control loop, so it must be quick. Tick 0 begins a new trial."""

    def opinion(self) -> bool:
        """Whether the trial that it has just watched succeeded. It may take seconds."""

    def assess(self, ended_early: bool) -> Assessment:
        """Its opinion, and whether it is sure of it. `ended_early` means before the time limit."""


def model_in(judge: str) -> str | None:
    """The model that takes part in a --judge such as "scene+fitted", if any does."""
    last = judge.split("+")[-1]
    return last if last in MODELS else None


def who_decides(judge: str) -> str:
    """Ends the sentence "Judged by the ..."."""
    return f"{MODELS[judge]}, so the outcomes are a model's opinion" if judge in MODELS else judge.split("+")[0]


def agreement_line(judge: str, agreed: int, trials: int) -> str:
    first, model = judge.split("+")
    return f"The {MODELS[model]}'s opinion agreed with the {first} in {agreed} of {trials} trials."
