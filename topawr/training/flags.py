"""Reads a `lerobot-train` command line as recipe settings. Each of its flags is honoured, or refused by name."""

from collections.abc import Iterable, Iterator

from topawr.support.errors import TopawrError

# Flags that have another name in a recipe. Most have the same.
RENAMED = {
    "log_freq": "log_every",
    "save_freq": "save_every",
    "eval_freq": "env_eval_freq",  # its earlier name
    "dataset.eval_split": "dataset.validation",
    "accelerator.mixed_precision": "mixed_precision",
    "accelerator.gradient_accumulation.steps": "gradient_accumulation",
    "accelerator.compile.enabled": "compile",
}
# Refused flags are accepted with these values, which ask for what topawr does anyway.
ALWAYS = {
    "dataset.repo_type": "dataset",
    "dataset.streaming": "false",
    "dataset.use_imagenet_stats": "true",
    "dataset.video_backend": "pyav",
    "dataset.return_uint8": "true",
    "policy.input_features": "null",
    "policy.output_features": "null",
    "persistent_workers": "true",
    "save_checkpoint": "true",
    "save_checkpoint_to_hub": "false",
    "checkpoint_format": "safetensors",
    "eval.recording": "false",
    "job.target": "local",
    "wandb.disable_artifact": "true",
}
_LOCAL = "Download the dataset, and give its folder as --dataset.repo_id."
_OWN_READER = "Leave it out: topawr reads the videos with its own reader."
_ONE_MODEL = "Leave it out. For several GPUs use `accelerate launch -m topawr train`, which copies the policy to each."
# The remedy for each flag that begins so.
REFUSED = {
    "dataset.repo_type": _LOCAL,
    "dataset.subfolder": _LOCAL,
    "dataset.streaming": _LOCAL,
    "dataset.storage_options": _LOCAL,
    "dataset.video_backend": _OWN_READER,
    "dataset.video_decoder_cache_size": _OWN_READER,
    "dataset.return_uint8": _OWN_READER,
    "tolerance_s": _OWN_READER,
    "persistent_workers": "Leave it out: the workers always last for the whole run.",
    "dataset.use_imagenet_stats": "Leave it out: pictures are always normalised with ImageNet's statistics.",
    "dataset.depth_output_unit": "Leave it out: topawr trains on colour cameras.",
    "policy.input_features": "Choose what the policy sees with --dataset.inputs, such as --dataset.inputs=[front].",
    "policy.output_features": "Leave it out: the policy gives the dataset's action.",
    "reward_model": "Train reward models with `lerobot-train`. To label a dataset, use `topawr relabel`.",
    "sample_weighting": "For RA-BC, write --weighting.method=rabc --dataset.labels=SCORE_NAME#SIGNAL_NAME.",
    "save_checkpoint_to_hub": "Use --policy.push_to_hub=true, which uploads the finished policy.",
    "save_checkpoint": "A run always ends with a checkpoint. With --save_freq=0 it writes no others.",
    "checkpoint_format": "Leave it out: checkpoints are always safetensors.",
    "checkpoint_path": "To continue a run, write resume=FOLDER.",
    "eval.recording": "Record trials afterwards with `topawr eval --robot env:NAME`.",
    "job.": "topawr trains only on the machine where it is started.",
    "parallelism": _ONE_MODEL,
    "accelerator.compile": "Use --compile=true.",
    "accelerator.grad_scaler": "Leave it out: fp16 uses torch's own scaling.",
    "accelerator.activation_checkpointing": "To save memory, lower --batch_size and raise --gradient_accumulation.",
    "accelerator": _ONE_MODEL,
    "wandb.disable_artifact": "Leave it out: no checkpoint is sent to wandb.",
}


def as_settings(words: Iterable[str]) -> list[str]:
    """`key=value` for each `--key=value`, `--key value` or `key=value`, under its name in a recipe."""
    settings = []
    for setting in _joined(iter(words)):
        key, equals, value = setting.partition("=")
        if key in RENAMED or not (remedy := next((x for start, x in REFUSED.items() if key.startswith(start)), None)):
            settings.append(RENAMED.get(key, key) + equals + value)
        elif value.strip(" '\"").lower() != ALWAYS.get(key):
            raise TopawrError(f"topawr does not support --{setting}.", remedy)
    return settings


def take(settings: list[str], key: str) -> str | None:
    """Remove that key from the list, and give its last value."""
    values = [setting.partition("=")[2] for setting in settings if setting.startswith(f"{key}=")]
    settings[:] = [setting for setting in settings if not setting.startswith(f"{key}=")]
    return values[-1] if values else None


def _joined(words: Iterator[str]) -> Iterator[str]:
    for word in words:
        if word.startswith("--") and "=" not in word:
            if (value := next(words, "--")).startswith("--"):
                raise TopawrError(f"{word} has no value.", f"Write it as {word}=VALUE, such as {word}=true.")
            word = f"{word}={value}"
        yield word.removeprefix("--")
