"""A run's log: `metrics.jsonl` always, and wandb when asked."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from topawr.errors import TopawrError, first_line
from topawr.training.recipe import Recipe
from topawr.weighting.advantage import Array
from topawr.weighting.methods import effective_sample_size

METRICS_FILE = "metrics.jsonl"


class Metrics:
    def __init__(self, run: Path, recipe: Recipe, weights: Array, first_step: int) -> None:
        self._path = run / METRICS_FILE
        self._wandb = _start_wandb(run, recipe) if recipe.wandb.enable else None
        self._path.write_text("".join(self._lines_up_to(first_step)))
        if first_step == 0:
            counts, edges = np.histogram(weights, bins=20, range=(0, max(2.0, weights.max())))
            histogram = {"counts": counts.tolist(), "edges": edges.tolist()}
            self.log(0, {"effective_sample_size": effective_sample_size(weights), "weight_histogram": histogram})

    def log(self, step: int, values: dict[str, Any]) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        if self._wandb:
            from wandb import Histogram

            shown = {
                key: Histogram(np_histogram=(value["counts"], value["edges"])) if isinstance(value, dict) else value
                for key, value in values.items()
            }
            self._wandb.log(shown, step=step)

    def close(self) -> None:
        if self._wandb:
            self._wandb.finish()

    def _lines_up_to(self, step: int) -> list[str]:
        """Steps after the last checkpoint are about to be run, and logged, again."""
        kept = []
        for line in self._path.read_text().splitlines(keepends=True) if step and self._path.exists() else []:
            with suppress(ValueError):  # cut short by the kill
                if json.loads(line)["step"] <= step:
                    kept.append(line)
        return kept


def _start_wandb(run: Path, recipe: Recipe) -> Any:
    import wandb

    options = recipe.wandb
    try:
        return wandb.init(
            project=options.project,
            entity=options.entity,
            mode=options.mode,  # type: ignore[arg-type]
            name=run.name,
            dir=run,
            config=asdict(recipe),
        )
    except wandb.Error as error:
        remedy = "Run `wandb login`, or set wandb.mode=offline."
        raise TopawrError(f"Cannot start wandb: {first_line(error)}.", remedy) from error
