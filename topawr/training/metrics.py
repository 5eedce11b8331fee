"""A run's log: `metrics.jsonl` always, and Trackio or wandb when asked."""

import json
import math
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from topawr.assess.weighting.methods import effective_sample_size
from topawr.support.arrays import Array
from topawr.support.console import note
from topawr.support.errors import TopawrError, first_line
from topawr.support.files import append_line, replacing, writing
from topawr.training.recipe import Recipe

if TYPE_CHECKING:
    from lerobot.configs.train import TrainPipelineConfig

METRICS_FILE = "metrics.jsonl"


class Metrics:
    def __init__(self, config: "TrainPipelineConfig", recipe: Recipe, weights: Array, first_step: int) -> None:
        run = config.output_dir
        self._trackio = _start_trackio(config) if config.trackio.enable else None
        self._path = run / METRICS_FILE
        self._wandb = _start_wandb(run, recipe, first_step > 0) if recipe.wandb.enable else None
        # Steps after the last checkpoint are about to be run, and logged, again.
        kept = [line for line in read_metrics(run) if first_step and line["step"] <= first_step]
        with writing(self._path), replacing(self._path) as scratch:
            scratch.write_text("".join(json.dumps(line) + "\n" for line in kept))
        if first_step == 0:
            scaled = weights / weights.mean()
            counts, edges = np.histogram(scaled, bins=20, range=(0, max(2.0, scaled.max())))
            histogram = {"counts": counts.tolist(), "edges": edges.tolist()}
            self.log(0, {"effective_sample_size": effective_sample_size(weights), "weight_histogram": histogram})

    def log(self, step: int, values: dict[str, Any]) -> None:
        with writing(self._path):
            append_line(self._path, {"step": step, **values})
        if self._trackio:
            self._trackio.log_dict({key: value for key, value in values.items() if not isinstance(value, dict)}, step)
        if self._wandb:
            from wandb import Histogram

            shown = {
                key: Histogram(np_histogram=(value["counts"], value["edges"])) if isinstance(value, dict) else value
                for key, value in values.items()
            }
            self._wandb.log(shown, step=step)

    def log_checkpoint(self, folder: Path) -> None:
        if self._trackio:
            self._trackio.log_policy(folder)  # only with trackio.disable_artifact=false

    def close(self) -> None:
        if self._trackio:
            self._trackio.finish()
        if self._wandb:
            self._wandb.finish()


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """In the order of the steps, each once. A line that a kill cut short, or that is damaged, is left out."""
    path, lines = run / METRICS_FILE, dict[int, dict[str, Any]]()
    for line in path.read_bytes().splitlines() if path.is_file() else []:
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            content = {key: value for key, value in json.loads(line).items() if _is_usable(key, value)}
            lines[content["step"]] = lines.get(content["step"], {}) | content
    return [lines[step] for step in sorted(lines)]


def _is_usable(key: str, value: Any) -> bool:
    if key == "weight_histogram":
        counts, edges = value["counts"], value["edges"]
        return len(edges) == len(counts) + 1 and all(map(math.isfinite, [*counts, *edges])) and sum(counts) > 0
    return math.isfinite(value) or key == "gradient_norm"  # which overflows in fp16


def _start_trackio(config: "TrainPipelineConfig") -> Any:
    from lerobot.common.trackio_utils import TrackioLogger

    try:
        logger = TrackioLogger(config)
    except (ImportError, OSError, ValueError) as error:
        raise TopawrError(
            f"Cannot start Trackio: {first_line(error)}.", "Correct trackio.*, or leave it out."
        ) from error
    if not config.trackio.push_to_hub:
        note(f"Trackio's charts stay on this machine. See them with `trackio show --project {config.trackio.project}`.")
    return logger


def _start_wandb(run: Path, recipe: Recipe, is_resumed: bool) -> Any:
    import wandb

    # wandb keeps each start of a run in wandb/[offline-]run-TIME-ID.
    starts = sorted(folder.name.partition("run-")[2] for folder in run.glob("wandb/*run-*-*"))
    earlier = starts[-1].partition("-")[2] if starts and is_resumed else None
    options = recipe.wandb
    try:
        return wandb.init(
            project=options.project,
            entity=options.entity,
            mode=options.mode,
            name=recipe.job_name or run.name,
            dir=run,
            id=earlier,
            resume="allow" if earlier else None,
            config=asdict(recipe),
        )
    except wandb.Error as error:
        remedy = "Run `wandb login`, or set wandb.mode=offline."
        raise TopawrError(f"Cannot start wandb: {first_line(error)}.", remedy) from error
