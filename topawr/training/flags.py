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
_LOCAL = "Download the dataset, and give its folder as --dataset.repo_id."
_OWN_READER = "Leave it out: topawr reads the videos with its own reader."
_THIS_MACHINE = "topawr trains only on the machine where it is started."
_ONE_MODEL = "Leave it out. For several GPUs use `accelerate launch -m topawr train`, which copies the policy to each."
# The remedy for each flag that begins so. A value after = is accepted, since it asks for what topawr does anyway.
REFUSED = {
    "dataset.repo_type=dataset": _LOCAL,
    "dataset.subfolder": _LOCAL,
    "dataset.streaming=false": _LOCAL,
    "dataset.storage_options": _LOCAL,
    "dataset.video_backend=pyav": _OWN_READER,
    "dataset.video_decoder_cache_size": _OWN_READER,
    "dataset.return_uint8=true": _OWN_READER,
    "tolerance_s": _OWN_READER,
    "persistent_workers=true": "Leave it out: the workers always last for the whole run.",
    "dataset.use_imagenet_stats=true": "Leave it out: pictures are always normalised with ImageNet's statistics.",
    "dataset.depth_output_unit": "Leave it out: topawr trains on colour cameras.",
    "policy.input_features=null": "Choose what the policy sees with a flag such as --dataset.inputs=[front].",
    "policy.output_features=null": "Leave it out: the policy gives the dataset's action.",
    "reward_model": "Train reward models with `lerobot-train`. To label a dataset, use `topawr relabel`.",
    "sample_weighting": "For RA-BC, write --weighting.method=rabc --dataset.labels=SCORE_NAME#SIGNAL_NAME.",
    "save_checkpoint_to_hub=false": "Use --policy.push_to_hub=true, which uploads the finished policy.",
    "save_checkpoint=true": "A run always ends with a checkpoint. With --save_freq=0 it writes no others.",
    "checkpoint_format=safetensors": "Leave it out: checkpoints are always safetensors.",
    "checkpoint_path": "To continue a run, write resume=FOLDER.",
    "eval.recording=false": "Record trials afterwards with `topawr eval --robot env:NAME`.",
    "job.target=local": _THIS_MACHINE,
    "job.": _THIS_MACHINE,
    "parallelism": _ONE_MODEL,
    "accelerator.compile": "Use --compile=true.",
    "accelerator.grad_scaler": "Leave it out: fp16 uses torch's own scaling.",
    "accelerator.activation_checkpointing": "To save memory, lower --batch_size and raise --gradient_accumulation.",
    "accelerator": _ONE_MODEL,
    "wandb.disable_artifact=true": "Leave it out: no checkpoint is sent to wandb.",
}


def as_settings(words: Iterable[str]) -> list[str]:
    """`key=value` for each `--key=value`, `--key value` or `key=value`, under its name in a recipe."""
    settings = []
    for setting in _joined(iter(words)):
        key, equals, value = setting.partition("=")
        remedies = [remedy for flag, remedy in REFUSED.items() if key.startswith(flag.partition("=")[0])]
        if key in RENAMED or not remedies:
            settings.append(RENAMED.get(key, key) + equals + value)
        elif f"{key}={value.strip(' \'"').lower()}" not in REFUSED:
            raise TopawrError(f"topawr does not support --{setting}.", remedies[0])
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
