"""The sections of an audit, a training run and an evaluation, each from its folder."""

from base64 import b64encode
from contextlib import suppress
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError

from topawr.data.choose import choose_camera
from topawr.data.dataset import open_dataset
from topawr.diagnosis.diagnosis import diagnose
from topawr.diagnosis.picture import as_jpeg
from topawr.policies.checkpoint import MODEL
from topawr.research.audit import result as audit_result
from topawr.support.console import warn
from topawr.support.errors import EpisodeError, TopawrError
from topawr.support.files import read_versioned
from topawr.support.texts import read_text
from topawr.training.metrics import read_metrics
from topawr.training.recipe import RECIPE_FILE
from topawr.training.record import stored_recipe
from topawr.trials import verdict
from topawr.trials.judge import agreement_line, who_decides
from topawr.trials.plan import Log, read_log
from topawr.trials.trials import Trial
from topawr.ui import charts
from topawr.ui.labels import controls_chart
from topawr.ui.page import Section, render
from topawr.ui.videos import Media


def audit_section(path: Path) -> Section:
    def build(content: dict[str, Any]) -> Section:
        for found in content["findings"]:
            found["chart"] = controls_chart(found["curves"])
        datasets = list(dict.fromkeys(found["dataset"] for found in content["findings"]))
        title = datasets[0] if len(datasets) == 1 else f"{len(datasets)} datasets"
        section = Section("audit", f"Audit of {title}", content | {"datasets": datasets})
        try:
            render("page.html", sections=[section])  # the template is what reads most of the file
        except UndefinedError as error:
            raise ValueError(error.message) from error
        return section

    section = read_versioned(path, audit_result.FORMAT_VERSION, build, "Run `topawr audit` again.")
    assert section
    return section


def training_section(folder: Path) -> Section:
    runs = {"": folder} | ({"baseline ": folder / "baseline"} if (folder / "baseline" / RECIPE_FILE).is_file() else {})
    logs, series = {name: read_metrics(run) for name, run in runs.items()}, {}
    for name, lines in logs.items():
        for key in ("loss", "validation_loss"):
            if points := [(line["step"], line[key]) for line in lines if key in line]:
                steps, values = zip(*points, strict=True)
                series[name + key.replace("_", " ")] = charts.thinned(steps, 400), charts.thinned(values, 400)
    first = next((line for line in logs[""] if "weight_histogram" in line), None)
    content = {
        "recipe": stored_recipe(folder)[1],
        "recipe_text": read_text(folder / RECIPE_FILE),
        "step": max((line["step"] for line in logs[""]), default=0),
        "loss": next((line["loss"] for line in reversed(logs[""]) if "loss" in line), None),
        "sample_size": first and first.get("effective_sample_size"),
        "histogram": first and charts.histogram(**first["weight_histogram"], x_title="Weight (the mean is 1)"),
        "losses": charts.line_chart(series, "Step") if series else None,
    }
    return Section("training", f"Training run {folder.resolve().name}", content)


def evaluation_section(folder: Path, media: Media | None) -> Section:
    log = read_log(folder)
    names = [_policy_name(Path(path)) for path in log.plan.paths]
    names = [f"{name} ({n + 1})" if names.count(name) > 1 else name for n, name in enumerate(names)]
    left = 0 if verdict.is_settled(log) else len(log.remaining())
    hidden = bool(left) and len(names) > 1  # counts would tell the operator who ran, and who is next
    videos = _rollouts(log, media) if media and not hidden else {}
    counted = {(trial.position, trial.policy): trial for trial in log.trials if trial.outcome != "repeat"}
    judge = log.plan.conditions.judge
    positions = sorted({position for position, _ in counted})
    content = {
        "conditions": log.plan.conditions,
        "simulated": log.plan.conditions.simulated,
        "judge": who_decides(judge),
        "agreement": agreement_line(judge, *verdict.vlm_agreement(log)) if "+" in judge else None,
        "left": left,
        "hidden": hidden,
        "tallies": [] if hidden else [verdict.tally(log, number, name) for number, name in enumerate(names)],
        "comparisons": [] if hidden else verdict.compare(log, names),
        "rows": {} if hidden else {p: [counted.get((p, n)) for n in range(len(names))] for p in positions},
        "videos": videos,
        "failures": [] if hidden else _failures(log, names, counted),
    }
    return Section("evaluation", f"Evaluation on {log.plan.conditions.robot}", content)


def _failures(log: Log, names: list[str], counted: dict[tuple[int, int], Trial]) -> list[dict[str, Any]]:
    """For each policy that has any: its diagnosis, its picture, and the recording of one trial of each stage."""
    failures = []
    for number, name in enumerate(names):
        with suppress(TopawrError):  # the videos have warned of it
            if found := diagnose(log, number, name):
                diagnosis, picture = found
                examples = {stage: counted[x[0] - 1, number].episode for stage, x in diagnosis.stages.items()}
                jpeg = None if picture is None else b64encode(as_jpeg(picture)).decode()
                failures.append({"diagnosis": diagnosis, "picture": jpeg, "examples": examples})
    return failures


def _policy_name(checkpoint: Path) -> str:
    parts = checkpoint.parts
    if "checkpoints" in parts[1:]:
        return parts[parts.index("checkpoints") - 1]
    return checkpoint.parent.name if checkpoint.name == MODEL else checkpoint.name


def _rollouts(log: Log, media: Media) -> dict[int, str]:
    """By the rollout's episode number."""
    if not (log.folder / "rollouts/data").is_dir():
        return {}
    videos, faults = {}, []
    try:
        dataset = open_dataset(str(log.folder / "rollouts"))
        camera = choose_camera(dataset, None)
        for episode in dataset.episodes:
            try:
                videos[episode.index] = media.video(episode.footage(camera), episode.fps)
            except EpisodeError as error:
                faults.append(error.cause)
    except TopawrError as error:
        faults.append(error.cause)
    if faults:
        warn(f"Some trials are shown without their videos. {faults[0]}")
    return videos
