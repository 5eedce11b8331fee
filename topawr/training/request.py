"""What the words after `topawr train` ask for: a new run, one of ours to resume, or one of LeRobot's to take over."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from topawr.policies.checkpoint import saved_steps
from topawr.support import config
from topawr.support.errors import TopawrError
from topawr.training.consent import REMOTE_CODE, UPLOAD, without_consent
from topawr.training.flags import as_settings, take
from topawr.training.recipe import RECIPE_FILE, Recipe
from topawr.training.record import stored_recipe

# Without a recipe, the words mean what they do to `lerobot-train`.
LEROBOT_DEFAULTS = "lerobot"
_CONFIG_FILE = "train_config.json"
# Settings that do not change what a run has learned, unless memory forces a smaller batch.
_FREE_ON_RESUME = re.compile(
    r"(steps|batch_size|device|num_workers|prefetch_factor|dataloader_multiprocessing_context|preload_frames"
    r"|log_every|save_every|keep_checkpoints|eval_steps|max_eval_samples|env_eval_freq|env|eval|wandb|trackio"
    r"|policy\.(device|push_to_hub|repo_id|private|tags|license))[.=]"
)


@dataclass(frozen=True)
class Request:
    # The default folder's name.
    name: str
    recipe: Recipe
    # The run to continue.
    resume: Path | None = None
    # A checkpoint of `lerobot-train`, which a new run continues from.
    takes_over: Path | None = None
    # Nothing has asked for weights, so a dataset without labels trains with equal ones.
    labels_are_optional: bool = False


def read_request(recipe: str | Path | None, words: Sequence[str], resume: str | Path | None) -> Request:
    settings = as_settings(words)
    recipe, resume = take(settings, "recipe") or recipe, take(settings, "resume") or resume
    given = take(settings, "config_path")
    if given and recipe:
        raise TopawrError("Both a recipe and --config_path were given.", "Keep one of them.")
    file = _config_file(given) if given else None
    # A checkpoint's file is RUN/checkpoints/STEP/pretrained_model/train_config.json.
    run = next((x for x in file.parents[3:4] if (x / RECIPE_FILE).is_file()), None) if file else None
    switch = str(resume).lower()
    if resume and switch not in ("true", "false"):
        if file:
            raise TopawrError("Both resume=FOLDER and --config_path were given.", "Keep one of them.")
        return _resumed(Path(resume), recipe, settings)
    if switch != "true":
        return _new(run / RECIPE_FILE, ["output_dir=null", *settings], file) if run else _new(recipe, settings, file)
    if file is None:
        if (folder := take(settings, "output_dir")) is None:
            raise TopawrError("--resume=true does not say which run.", "Add --config_path, or write resume=FOLDER.")
        return _resumed(Path(folder), recipe, settings)
    if run is None:
        return _taken_over(file, settings)
    if file.parents[1].name not in ("last", *(step.name for step in saved_steps(run)[-1:])):
        raise TopawrError(
            f"--config_path names an earlier checkpoint of {run}, but a run continues from its last.",
            f"Write resume={run}, or start a new run with --policy.path={file.parent}.",
        )
    return _resumed(run, None, settings, by_config_path=True)


def _new(recipe: str | Path | None, settings: list[str], file: Path | None = None) -> Request:
    """`file` is what `--config_path` led to: a run's recipe, or LeRobot's config."""
    path = config.find("recipes", recipe or LEROBOT_DEFAULTS)
    layers = config.file_layers(Recipe, "recipes", path)
    if file and recipe:
        layers = list(map(without_consent, layers))
    elif file:
        from topawr.training.pipeline import file_settings  # it imports LeRobot

        layers += map(without_consent, _layers(file_settings(file)))
    layers += _layers(settings)
    options = config.build(Recipe, layers)
    asks = options.baseline or options.dataset.labels or any(layer.sets("weighting") for layer in layers)
    name = re.sub(r"[^\w-]+", "_", options.job_name) if options.job_name else path.stem if recipe else "awr"
    return Request(name, options, labels_are_optional=not (recipe or asks))


def _layers(settings: list[str]) -> list[config.Layer]:
    return [config.setting_layer(Recipe, setting) for setting in settings]


def _resumed(folder: Path, recipe: str | Path | None, settings: list[str], by_config_path: bool = False) -> Request:
    """It goes on with its own trackers, but is uploaded only if this command asks."""
    folder = folder.expanduser()
    if not (folder / RECIPE_FILE).is_file():
        theirs = [step / "pretrained_model" / _CONFIG_FILE for step in saved_steps(folder)[-1:]]
        raise TopawrError(
            f"{folder} is not a training run{' of topawr' if theirs else ''}.",
            f"If `lerobot-train` made it, continue it with --config_path={theirs[0]} --resume=true."
            if theirs
            else f"Give resume= the folder that holds {RECIPE_FILE}.",
        )
    stored = stored_recipe(folder)[1]
    fixed = [x for x in settings if not _FREE_ON_RESUME.match(x) and stored_recipe(folder, [x])[1] != stored]
    if fixed or recipe:
        raise TopawrError(
            f"A resumed run keeps its own recipe, so '{fixed[0] if fixed else recipe}' cannot apply.",
            f"Leave it out, or start a new run from policy.path={folder}.",
        )
    layers = [layer.without(UPLOAD) for layer in config.file_layers(Recipe, "recipes", folder / RECIPE_FILE)]
    if by_config_path:
        layers = [without_consent(layer, REMOTE_CODE) for layer in layers]
    return Request(folder.name, config.build(Recipe, [*layers, *_layers(settings)]), resume=folder)


def _taken_over(file: Path, settings: list[str]) -> Request:
    """Its folder is LeRobot's, and stays as it is."""
    checkpoint = file.parent.parent
    if not (checkpoint / "training_state").is_dir():
        raise TopawrError(
            f"There is no training_state beside {file.parent}, so that run cannot be resumed.",
            "Give --config_path the file in a whole checkpoint on this disk, or fine-tune with --policy.path.",
        )
    return replace(_new(None, ["output_dir=null", *settings], file), takes_over=checkpoint)


def _config_file(given: str) -> Path:
    path = Path(given).expanduser()
    if not path.exists() and re.fullmatch(r"[\w-]+/[\w.-]+(?<!\.json)(?<!\.yaml)(?<!\.yml)", given):
        from topawr.support.downloads import download

        return download(given, _CONFIG_FILE)[0]
    file = path / _CONFIG_FILE if path.is_dir() else path
    if not file.is_file():
        raise TopawrError(
            f"--config_path: {file} does not exist.",
            f"Give a file such as RUN/checkpoints/last/pretrained_model/{_CONFIG_FILE}.",
        )
    return file.absolute()
