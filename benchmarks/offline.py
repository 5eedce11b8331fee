"""Does `topawr doctor --offline` rank checkpoints as trials do, and better than the validation loss?

    python -m benchmarks.offline

The demonstrations are scripted, and every trial is simulated. Four runs of different quality learn from one recording,
and hold out the same episodes. Each of their checkpoints takes the same trials. Finished steps are kept.
"""

import os
from pathlib import Path

import typer
from scipy.stats import spearmanr

import topawr
from benchmarks import gains
from benchmarks.rounds import trained
from topawr.policies.checkpoint import saved_steps
from topawr.support.console import quiet
from topawr.support.files import shown
from topawr.training.metrics import read_metrics

RUNS = {
    "default": {},
    "plain-cloning": {"weighting": {"method": "uniform"}},
    "no-augmentation": {"augment": False},
    "small-pictures": {"image_size": 48},
}
SETTINGS = {"steps": 2500, "save_every": 500, "keep_checkpoints": None}


def main(out: Path = Path("outputs/gains"), seed: int = 0) -> None:
    (out / "datasets").mkdir(parents=True, exist_ok=True)
    os.chdir(out)
    successes, losses = {}, {}
    with quiet():
        data = {"repo_id": gains.labelled("sim-flawed", seed), "validation": 0.2}
        for name, settings in RUNS.items():
            run = trained(Path("offline", str(seed), name), "awr_sim_fast", dataset=data, **SETTINGS, **settings)
            logged = {line["step"]: line.get("validation_loss") for line in read_metrics(run)}
            for step in saved_steps(run):
                trials = topawr.evaluate("sim", gains.TRIALS, step, out=run / step.name, seed=seed, record=False)
                successes[shown(step)], losses[shown(step)] = trials.policies[0].successes, logged[int(step.name)]
        result = topawr.doctor(policy=list(successes), offline=True)
    print("| Checkpoint | Successes | Offline error | Validation loss |\n|---|---|---|---|")
    for score in result.scores:
        print(f"| {score.policy} | {successes[score.policy]} | {score.error:.3f} | {losses[score.policy]:.3f} |")
    runs = {name: [x for x in result.ranking if name in Path(x).parts] for name in RUNS}
    groups = {"All": result.ranking, "Pruned": [x for x in result.ranking if x not in runs["plain-cloning"]], **runs}
    print(f"\nOn {len(result.episodes)} episodes. Held out: {result.held_out}. Spearman correlations with success:")
    for name, ranking in groups.items():
        true = [-successes[policy] for policy in ranking]
        ours, plain = spearmanr(range(len(ranking)), true)[0], spearmanr([losses[x] for x in ranking], true)[0]
        print(f"{name}: the ranking {ours:.2f}, the validation loss {plain:.2f}")


if __name__ == "__main__":
    typer.run(main)
