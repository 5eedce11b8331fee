"""A training recipe: a file in `recipes/`, with `key=value` overrides."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from multiprocessing import get_all_start_methods
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field

from topawr.assess.weighting.methods import Weighting
from topawr.data.so_arm import Units
from topawr.support import config
from topawr.support.errors import TopawrError, unknown_choice
from topawr.support.files import replacing

RECIPE_FILE = "recipe.yaml"
_PRECISIONS = ("no", "auto", "bf16", "fp16")

Count = Annotated[int, Field(ge=1)]
CountOrZero = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
ChunkSeconds = Annotated[float, Field(gt=0, le=10)]


@dataclass
class DatasetOptions:
    # A Hub id, a folder or a dataset profile. Default: the latest one used in this directory.
    repo_id: str | None = None
    # The dataset's folder, if it is not in LeRobot's home.
    root: str | None = None
    # A branch, tag or commit of a dataset on the Hub.
    revision: str | None = None
    # Whether the default dataset is a simulated one, if there are real ones too.
    simulated: bool = False
    # A label file's name or path, or another program's score file, as NAME[#COLUMN]. Default: this dataset's latest.
    labels: str | None = None
    # Whether the marks of `topawr mark` and `topawr review` count.
    marks: bool = True
    # Such as 0-9,12 or [0, 3]. Default: all.
    episodes: Any = None
    # Episodes to leave out, written in the same way.
    exclude_episodes: Any = None
    # More datasets of the same task, such as rollouts. Each has its own labels.
    extra: list[str] = field(default_factory=list)
    # For an extra dataset's cameras, where it cannot be told: whose place each takes, as {laptop: front, side: none}.
    cameras: dict[str, str] = field(default_factory=dict)
    # The share of episodes that is held out to report a loss on.
    validation: Share = 0.0
    # The features that the policy sees. Default: the joints and every colour camera.
    inputs: list[str] | None = None
    # The recording's joint units, degrees, range (-100 to 100) or radians, which LeRobot does not store.
    units: Units | None = None
    # For a recording without LeRobot's names: which of the arm's joints each number of its action is, in order.
    joints: list[str] | None = None
    # Augmentation: the fields of LeRobot's ImageTransformsConfig.
    image_transforms: dict[str, Any] = field(default_factory=dict)


@dataclass
class WandbOptions:
    enable: bool = False
    project: str = "topawr"
    entity: str | None = None
    # online or offline. Default: wandb's own setting.
    mode: Literal["online", "offline"] | None = None


@dataclass
class Recipe:
    # What the recipe was written for. The policy is given the dataset's own task text.
    task: str | None = None
    # The stages short of success, in order, for partial credit in `topawr eval`.
    rubric: list[str] = field(default_factory=list)
    dataset: DatasetOptions = field(default_factory=DatasetOptions)
    # `type` or `path`, and any field of that policy's LeRobot config. Fields in a section named
    # after a type, such as `act:`, apply only when a new policy of that type is built.
    policy: dict[str, Any] = field(default_factory=dict)
    # A ResNet on the Hub, or in a folder, that a new policy's image encoder starts from.
    backbone: str | None = "timm/resnet18.a1_in1k"
    # How far ahead a new ACT, diffusion or keypoint policy predicts. Default: the policy's own two lengths.
    chunk_seconds: ChunkSeconds | None = None
    # With chunk_seconds: how much of each chunk is played before the policy looks again.
    played_seconds: ChunkSeconds = 0.4
    # Whether such a policy predicts moves from the arm's pose, where the data allows it. Default: only keypoint.
    relative_actions: bool | None = None
    # Whether the pictures shift a little and change their light, unless dataset.image_transforms is enabled.
    augment: bool = False
    weighting: Weighting = field(default_factory=Weighting)
    # Train on labels that the signal check found no better than a clock.
    allow_clock: bool = False
    # Also train plain behaviour cloning, alike in all else.
    baseline: bool = False
    # How many batches to train on.
    steps: Count = 100_000
    # Samples in a batch, for each process.
    batch_size: Count = 8
    # The optimizer waits for so many batches. As in LeRobot, `steps` counts batches.
    gradient_accumulation: Count = 1
    # If set: this share of the steps warms up, then a cosine decays. Default: the policy's own schedule.
    warmup: Share | None = None
    # Fixes the first weights and the order of the batches.
    seed: CountOrZero = 0
    # Default: a new folder in outputs/train.
    output_dir: str | None = None
    # cuda, cuda:N, mps or cpu. Default: the best there is.
    device: str | None = None
    # no, bf16 or fp16. auto is bf16 for ACT, diffusion and keypoint on hardware that has it, and no otherwise.
    mixed_precision: Any = "no"
    # Processes that decode video. Default: one for each spare core, up to 8.
    num_workers: CountOrZero | None = None
    # Whether to decode every frame once and keep it in memory. Default: if that fits, and pays.
    preload_frames: bool | None = None
    # Run ACT's frozen image encoder only once over each frame, and keep the results.
    cache_features: bool = False
    # The policy sees pictures whose longer side has at most this many pixels. Default: as recorded.
    image_size: Annotated[int, Field(ge=32)] | None = None
    # Only every nth frame begins a sample. Its actions still come at the full rate.
    frame_stride: Count = 1
    # Steps between two lines of the log.
    log_every: CountOrZero = 200
    # Steps between two checkpoints.
    save_every: CountOrZero = 5000
    # How many of the latest checkpoints stay. null keeps all.
    keep_checkpoints: Count | None = 2
    # Whether torch.compile builds the policy's layers. That takes minutes, and needs a C++ compiler.
    compile: bool = False
    # From here to `wandb`, each key means what it does in LeRobot's TrainPipelineConfig.
    job_name: str | None = None
    use_policy_training_preset: bool = True
    optimizer: dict[str, Any] | None = None
    scheduler: dict[str, Any] | None = None
    ema: dict[str, Any] | None = None
    peft: dict[str, Any] | None = None
    rename_map: dict[str, str] = field(default_factory=dict)
    env: dict[str, Any] | None = None
    eval: dict[str, Any] = field(default_factory=dict)
    env_eval_freq: CountOrZero = 20_000
    eval_steps: CountOrZero = 0
    max_eval_samples: CountOrZero = 512
    cudnn_deterministic: bool = False
    tf32: bool | None = True
    prefetch_factor: Count = 2
    dataloader_multiprocessing_context: str | None = None
    trackio: dict[str, Any] = field(default_factory=dict)
    # It stays last: a stored recipe that has it is whole.
    wandb: WandbOptions = field(default_factory=WandbOptions)

    def __post_init__(self) -> None:
        self.weighting = self.weighting.resolved()
        if isinstance(kind := self.policy.get("type"), str):
            self.policy["type"] = kind.lower()
        self.mixed_precision = self.mixed_precision or "no"  # YAML reads a bare no as false
        if self.mixed_precision not in _PRECISIONS:
            raise unknown_choice("mixed_precision", self.mixed_precision, _PRECISIONS)
        if (context := self.dataloader_multiprocessing_context) not in (None, *get_all_start_methods()):
            raise unknown_choice("dataloader_multiprocessing_context", context, get_all_start_methods())
        if not isinstance(self.policy.get("push_to_hub", False), bool):
            raise unknown_choice("policy.push_to_hub", self.policy["push_to_hub"], ("true", "false"))
        if self.eval_steps and not self.dataset.validation:
            raise TopawrError("eval_steps needs episodes that are held out.", "Add --dataset.eval_split=0.1.")


def load_recipe(name_or_path: str | Path, overrides: Sequence[str]) -> tuple[str, Recipe]:
    """The recipe's name, and its content."""
    path = config.find("recipes", name_or_path)
    return path.stem, config.load(Recipe, "recipes", path, overrides)


def save_recipe(recipe: Recipe, folder: Path) -> None:
    """Without `policy.push_to_hub`: whoever trains from this file later has not asked for an upload."""
    content = asdict(recipe)
    content["policy"].pop("push_to_hub", None)
    with replacing(folder / RECIPE_FILE) as scratch:
        scratch.write_text(yaml.safe_dump(content, allow_unicode=True, sort_keys=False), "utf-8")
