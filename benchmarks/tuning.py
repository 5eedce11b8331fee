"""Does tuning take SmolVLM2-256M from a clock to a reward, and what does the variance penalty add?

    python -m benchmarks.tuning

The model has its real weights. Each dataset is tuned twice, with the penalty and without it, on the same examples, and
audited on held-out episodes and wordings. Finished runs are kept, so it continues after an interruption.
"""

import json
import os
import time
from dataclasses import asdict
from pathlib import Path

import typer
import yaml

import topawr
from benchmarks.gains import labelled
from topawr.commands.tune import PENALTY
from topawr.data.dataset import open_dataset
from topawr.support.files import write_json
from topawr.vlm.default import CPU_MODEL

DATASETS = Path(__file__).parents[2] / "shared/data/datasets"
WORDINGS = yaml.safe_load(Path(__file__).with_name("tuning_wordings.yaml").read_text())
# A scripted recording in the simulator, with a seed that no policy is tested on.
SIMULATED, _SEED = "sim-flawed", 100
# The banana's episodes are three times as long as the ball's, so they are sampled more sparsely.
STUDIES = {"so100_ball_v20": {}, SIMULATED: {"fps": 1.0, "episodes": "0-39"}, "cr5_banana_v21": {"fps": 0.5}}


def recording(study: str, datasets: Path = DATASETS) -> tuple[Path, dict]:
    """And the options to tune with."""
    return labelled(study, _SEED) if study == SIMULATED else datasets / study, STUDIES[study]


def tuned(data: Path, penalty: float, **options) -> dict:
    folder = Path("adapters", f"{data.name}-penalty-{penalty:g}")
    if not (file := folder.with_name(f"{folder.name}.json")).exists():
        started, wordings = time.process_time(), WORDINGS[open_dataset(str(data)).episodes[0].task]
        options |= {"model": CPU_MODEL, "device": "cpu", "wordings": wordings, "penalty": penalty}
        result = topawr.tune(data, out=folder, **options)
        print(result.summary(), flush=True)
        write_json(file, asdict(result) | {"cpu_seconds": time.process_time() - started})
    return json.loads(file.read_text())


def _row(name: str, tuning: str, audit: dict, seconds: float | None = None) -> str:
    crossing = "none" if audit["crossing_rate"] is None else f"{audit['crossing_rate']:.2f}"
    scores = [f"{audit[key]:.2f}" for key in ("spread", "score_error", "score", "other_task_score")]
    cells = [name, tuning, audit["signal"]["verdict"], f"{audit['progress_error']:.1f}", crossing, *scores]
    return f"| {' | '.join(cells)} | {f'{seconds / 60:.1f}' if seconds else ''} |"


def main(out: Path = Path("outputs/tuning"), data: Path = DATASETS, studies: str = ",".join(STUDIES)) -> None:
    """The second tuning of a dataset reads the first one's cache, so only the first one's time is a user's."""
    data, rows = data.resolve(), []
    out.mkdir(parents=True, exist_ok=True)
    os.chdir(out)
    for name in studies.split(","):
        root, options = recording(name, data)
        results = {penalty: tuned(root, penalty, **options) for penalty in (PENALTY, 0.0)}
        rows.append(_row(name, "none", results[PENALTY]["before"]))
        rows += [_row(name, f"penalty {x:g}", result["after"], result["cpu_seconds"]) for x, result in results.items()]
    print("| Data | Tuning | Verdict | Progress error | Crossing | Spread | Error | Score | Other task | CPU minutes |")
    print("\n".join(["|---" * 10 + "|", *rows]))


if __name__ == "__main__":
    typer.run(main)
