"""A model that says whether a trial succeeded."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from topawr.data.demos import Observation
from topawr.labels.file import Labels, read_labels
from topawr.policies.card import Card
from topawr.support.errors import TopawrError

# By their names in --judge.
MODELS = {"vlm": "VLM", "fitted": "fitted reward"}
JUDGES = ("operator", "scene", *MODELS, *(f"{first}+{model}" for first in ("operator", "scene") for model in MODELS))
# In place of a judge, where no trial is counted.
NOBODY = "nobody"


class Opinion(NamedTuple):
    success: bool
    sure: bool


class Judge(Protocol):
    @property
    def cameras(self) -> Sequence[str]:
        """Those that it has to see."""

    def watch(self, tick: int, observation: Observation) -> None:
        """Called in the control loop, so it must be quick. Tick 0 begins a new trial."""

    def opinion(self, ended_early: bool) -> Opinion:
        """Of the trial that it has just watched. `ended_early` means before the time limit. It may take seconds."""


def labels_of_task(card: Card) -> Iterator[tuple[Path, Labels]]:
    """The files with labels of the policy's demonstrations. Those that it was trained with come first."""
    for file in card.label_files():
        with suppress(TopawrError):  # another program's scores
            labels = read_labels(file)
            if labels.settings.task_of(card.task) in {measured.task for measured in labels.measurements.values()}:
                yield file, labels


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
