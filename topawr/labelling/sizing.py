"""Chooses the default VLM for the videos at hand and the memory that is free, and a smaller one if it runs out."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from topawr.data.video import Footage
from topawr.labels.file import read_labels
from topawr.rewards.scorer import Scorer
from topawr.support import processes
from topawr.support.console import note, warn
from topawr.support.errors import MemoryFullError, TopawrError
from topawr.support.files import write_json

if TYPE_CHECKING:
    from topawr.vlm.default import Choice


def choose_model(scorer: Scorer, footages: Iterable[Footage], labels: Path | None = None, alone: bool = True) -> bool:
    """False if the GPU has no room for any Qwen3-VL. Unless it works `alone`, a run keeps the model that it began with.

    The model of the `labels` that are already there is kept if the GPU can hold it: another would measure all again.
    """
    models, options = scorer.models, scorer.models.options
    if not scorer.uses_vlm or options.model or options.server or "source" in vars(models):
        return True
    from topawr.support.devices import own_device
    from topawr.vlm import default

    device, choices = own_device(options.device), default.choices(options.frame_size)
    here = default.free_bytes(device), default.memory_bytes(device), _earlier(labels, choices)
    frees, totals, earliers = zip(*processes.gather(here), strict=True)
    free, total, earlier = min(frees), min(totals), earliers[0]
    if not total:
        return True
    videos = [(scorer.frames_in(footage), *footage.size) for footage in footages]
    needs = {choice: choice.need(videos, options.bits) for choice in choices}
    chosen = best = next((choice for choice in choices if needs[choice] <= free), None)
    if earlier and needs[earlier] <= total:
        chosen = earlier
    if chosen is None:
        smaller = "" if options.bits == 4 else ", or add --bits 4"
        warn(
            f"Only {free / 1e9:.1f} GB of {device}'s {total / 1e9:.1f} GB are free, and the smallest Qwen3-VL needs "
            f"{min(needs.values()) / 1e9:.1f} GB. Close other programs that use the GPU{smaller}."
        )
        models.take(default.CPU_MODEL, options.frame_size)
        return False
    if chosen == best:
        note(f"Model: {_named(chosen)}. It needs about {needs[chosen] / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free.")
    else:
        note(f"Model: {_named(chosen)}, with which these labels were begun. --model takes another.")
    waiting = choices[choices.index(chosen) :]

    def take_next() -> str | None:
        if not waiting:
            return None
        choice = waiting.pop(0)
        models.take(choice.model, choice.frame_size)
        with suppress(OSError):  # labelling will say what is wrong with the folder
            if labels:
                write_json(_memo(labels), asdict(choice))
        return _named(choice)

    take_next()
    models.step_down = take_next if alone and processes.world()[1] == 1 else None
    return True


def stepping_down[T](scorer: Scorer | None, work: Callable[[], T]) -> T:
    """What `work` returns. Each time that the default model runs out of memory, it begins again with the next."""
    while True:
        try:
            return work()
        except MemoryFullError as error:
            cause, remedy = error.cause, error.remedy
        # Outside the handler, whose traceback holds the model.
        if not (scorer and scorer.models.step_down and (smaller := scorer.models.step_down())):
            raise MemoryFullError(cause, remedy)
        warn(f"{cause} Beginning again with {smaller}.")


def _earlier(labels: Path | None, choices: list["Choice"]) -> "Choice | None":
    """That of the label file; else that of a run that was stopped, or of another shard."""
    if labels is None:
        return None
    used = []
    with suppress(TopawrError):  # there is no such file yet
        settings = read_labels(labels).settings
        used.append({"model": settings.model, "frame_size": settings.frame_size})
    with suppress(OSError, ValueError):
        used.append(json.loads(_memo(labels).read_bytes()))
    return next((choice for entry in used for choice in choices if asdict(choice) == entry), None)


def _memo(labels: Path) -> Path:
    return labels.with_name(f".{labels.stem}.topawr-model")


def _named(choice: "Choice") -> str:
    return choice.model + (f" on frames of {choice.frame_size} pixels" if choice.frame_size else "")
