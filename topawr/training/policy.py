"""Builds one of LeRobot's policies from a recipe."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import draccus
import httpx
import torch
from lerobot.configs import FeatureType, PolicyFeature, PreTrainedConfig
from lerobot.configs.parser import PluginLoadError, load_plugin
from lerobot.policies import PreTrainedPolicy, get_policy_class, make_policy
from lerobot.policies.factory import has_peft_adapter_config
from lerobot.utils.feature_utils import dataset_to_policy_features
from lerobot.utils.import_utils import register_third_party_plugins
from safetensors import SafetensorError

from topawr.data.demos import ACTION, ENVIRONMENT, STATE
from topawr.policies.checkpoint import MODEL, checkpoint_folder, recorded_keys, saved_steps
from topawr.policies.keypoint.configuration_keypoint import KEYPOINT
from topawr.support.devices import is_out_of_memory
from topawr.support.downloads import download
from topawr.support.errors import TopawrError, first_line, unknown_choice
from topawr.training.backbone import WEIGHTS, WITH_RESNETS, image_encoders
from topawr.training.convert import Meta
from topawr.training.image_size import Size
from topawr.training.inputs import in_trained_order
from topawr.training.integrity import ADAPTER
from topawr.training.losses import can_weight
from topawr.training.recipe import Recipe

_PLUGIN, _TORCHVISION = "discover_packages_path", "pretrained_backbone_weights"
# The policies whose chunks, actions, pictures and precision a recipe sets. The others come with their own.
CHUNKED = (*WITH_RESNETS, KEYPOINT)


def policy_config(section: dict[str, Any], device: str) -> PreTrainedConfig:
    """The LeRobot config that a recipe's `policy:` section describes."""
    _load_plugins(section)
    types = PreTrainedConfig.get_known_choices()
    fields = {key: value for key, value in section.items() if key not in ("type", "path", _PLUGIN, *types)}
    name = section.get("type", "act")
    base = section.get(name) or {}
    # `path` gives the settings and the weights, and `pretrained_path` only the weights.
    if parent := section.get("path") or section.get("pretrained_path"):
        parent = str(checkpoint_folder(Path(parent)).resolve() if Path(parent).expanduser().exists() else parent)
        theirs = _parents_fields(parent, section)
        if section.get("path"):
            name, base = theirs.pop("type"), theirs
        elif theirs["type"] != name:
            raise TopawrError(f"{parent} is not of type {name}.", f"Set policy.type={theirs['type']}.")
    if name not in types:
        raise unknown_choice("policy.type", name, types)
    known = {field.name for field in dataclasses.fields(types[name])}
    for key in base | fields:
        if key not in known:
            raise unknown_choice(f"key for {name}", f"policy.{key}", [f"policy.{field}" for field in known])
    fixed = {"device": device, "push_to_hub": False, "repo_id": section.get("repo_id"), "pretrained_path": parent}
    if name in WITH_RESNETS:
        # Otherwise every later load of the checkpoint downloads torchvision's weights again.
        fixed[_TORCHVISION] = None
    config = decoded(types[name], base | fields | fixed, "policy")
    if config.reward_delta_indices is not None:
        raise TopawrError(f"policy.type={name} learns from rewards.", "Use a policy that imitates, such as act.")
    return config


def policy_type(section: dict[str, Any], resumed: Path | None) -> str:
    """A trained policy has its own. The one that a `resumed` run began with may be gone."""
    if not section.get("path"):
        return section.get("type", "act")
    for step in saved_steps(resumed) if resumed else []:
        with suppress(TopawrError):
            return policy_config(section | {"path": step / MODEL}, "cpu").type
    return policy_config(section, "cpu").type


def decoded[T](kind: type[T], fields: dict[str, Any], section: str) -> T:
    """One of LeRobot's config classes, from that section of a recipe."""
    _load_plugins(fields)
    try:
        return draccus.decode(kind, {key: value for key, value in fields.items() if key != _PLUGIN})
    except (ValueError, TypeError, NotImplementedError, draccus.utils.DraccusException) as error:
        detail = " ".join(dict.fromkeys(" ".join(str(x).split()) for x in (error, error.__cause__) if x))
        raise TopawrError(f"The {section} settings are wrong: {detail}", f"Correct {section}.*.") from error


def require_loss_weights(config: PreTrainedConfig) -> None:
    with _building(config):
        if not can_weight(config.type, get_policy_class(config.type)):
            raise TopawrError(
                f"LeRobot's {config.type} policy cannot give a loss for each sample.", "Set weighting.apply=sampling."
            )


def windows(config: PreTrainedConfig, inputs: Sequence[str]) -> dict[str, list[int] | None]:
    """The frames that a sample takes from each feature, as offsets from its own."""

    def window(key: str) -> list[int] | None:
        kind = "state" if key == STATE else "image" if key.startswith("observation.image") else None
        return (kind and getattr(config, f"{kind}_observation_delta_indices", None)) or config.observation_delta_indices

    return {key: window(key) for key in inputs} | {ACTION: config.action_delta_indices}


def horizon(config: PreTrainedConfig) -> int:
    """How many frames ahead the action chunk reaches."""
    return max(config.action_delta_indices or [0]) + 1


def build_policy(
    config: PreTrainedConfig,
    meta: Meta,
    inputs: Sequence[str],
    rename_map: Mapping[str, str] | None = None,
    size: Size | None = None,
) -> PreTrainedPolicy:
    """With a `size`, it is told that every camera has that one."""
    features, names = dataset_to_policy_features(meta.features), dict(rename_map or {})
    cameras = [key for key in inputs if features[key].type == FeatureType.VISUAL]
    for old, new in names.items():
        if old not in cameras:
            raise unknown_choice("camera in rename_map", old, cameras)
        if not new.startswith("observation.image") or [names.get(key, key) for key in inputs].count(new) > 1:
            raise TopawrError(f"rename_map cannot name a camera {new}.", "Give each its own observation.images.NAME.")
    if size:
        features |= dict.fromkeys(cameras, PolicyFeature(FeatureType.VISUAL, (3, *size)))
    if trained := _trained_cameras(config):
        cameras = in_trained_order(cameras, names, trained, must_be_sure=config.type in ("diffusion", KEYPOINT))
    vectors = [key for key in (*(config.input_features or ()), *inputs) if key in inputs and key not in cameras]
    config.input_features = {names.get(key, key): features[key] for key in (*vectors, *cameras)}
    if ENVIRONMENT in inputs:  # LeRobot leaves it raw, and positions in metres are too small to learn from
        config.normalization_mapping.setdefault("ENV", config.normalization_mapping["STATE"])
    if (parent := config.pretrained_path) and not Path(parent).is_dir() and not config.pretrained_revision:
        # Where this download fails, LeRobot's π0 goes on with random weights.
        download(str(parent), ADAPTER if config.use_peft and has_peft_adapter_config(parent) else WEIGHTS)
    with _building(config):
        policy = make_policy(config, ds_meta=meta, rename_map=names)
    if getattr(config, "optimizer_lr_backbone", None) == 0:  # then its gradients are not worth computing
        for encoder in image_encoders(policy):
            # Pictures arrive channels-last, and other weights would be reordered at every step.
            encoder.to(memory_format=torch.channels_last)
            if not config.use_peft:  # an adapter has chosen what learns
                encoder.requires_grad_(False)
    return policy


def _trained_cameras(config: PreTrainedConfig) -> dict[str, str]:
    """The policy's name for each, and the name that it had in the policy's own recording."""
    recorded = {}
    if config.pretrained_path and config.image_features:
        with suppress(TopawrError):  # an older policy on the Hub has no processors
            recorded = recorded_keys(Path(config.pretrained_path))
    return {camera: recorded.get(camera, camera) for camera in config.image_features}


def backbone_of(recipe: Recipe) -> str | None:
    """LeRobot's own key for the image encoder's first weights wins over ours."""
    return recipe.policy.get(_TORCHVISION, recipe.backbone)


def downloads(config: PreTrainedConfig, backbone: str | None) -> str | None:
    """What building the policy takes from the Hub."""
    parent = config.pretrained_path
    needed = [str(parent)] if parent and not Path(parent).exists() else []
    if config.type not in (*WITH_RESNETS, "vqbet") and type(config).__module__.startswith("lerobot."):
        needed.append(f"the language model and tokenizer that {config.type} builds on")
    elif config.type in WITH_RESNETS and backbone and not Path(backbone).exists():
        needed.append(f"the image encoder {backbone}")
    return " and ".join(needed) or None


def _load_plugins(section: dict[str, Any]) -> None:
    _load_installed_plugins()
    try:
        if package := section.get(_PLUGIN):
            load_plugin(package)
    except PluginLoadError as error:
        raise TopawrError(f"{first_line(error)}.", f"Install that package, or correct {_PLUGIN}.") from error


_load_installed_plugins = cache(register_third_party_plugins)


def _parents_fields(parent: str, section: dict[str, Any]) -> dict[str, Any]:
    options = {
        "revision": section.get("pretrained_revision"),
        "trust_remote_code": section.get("trust_remote_code") is True,
    }
    try:
        return draccus.encode(PreTrainedConfig.from_pretrained(parent, **options), PreTrainedConfig)
    except (OSError, ValueError, httpx.HTTPError, draccus.utils.DraccusException) as error:
        is_here = Path(parent).exists()
        raise TopawrError(
            f"Cannot load the policy '{parent}': {first_line(error)}.",
            "Its config.json is damaged, or is for a LeRobot or a plug-in that is not installed."
            if is_here
            else "There is no such folder. If it is a Hub id, check it and the connection, and try `hf auth login`.",
        ) from error


@contextmanager
def _building(config: PreTrainedConfig) -> Iterator[None]:
    """Each cause has its own remedy."""
    try:
        yield
    except (ValueError, RuntimeError, OSError, ImportError, AssertionError, SafetensorError, httpx.HTTPError) as error:
        if isinstance(error, ImportError):
            remedy = f"Install what it needs, as with `pip install 'lerobot[{config.type}]'`."
        elif isinstance(error, OSError | httpx.HTTPError):
            remedy = "A file is missing, or its download failed. Check the connection, and try `hf auth login`."
        elif isinstance(error, SafetensorError):
            remedy = "The weights' file is damaged. Restore it, or download it again."
        elif is_out_of_memory(error):
            remedy = "It does not fit in memory. Close other programs, or choose a smaller policy."
        elif "size mismatch" in str(error):
            remedy = "A checkpoint needs the sizes that it was trained with. Check the dataset's joints, and policy.*."
        else:
            remedy = "Correct policy.* or dataset.inputs."
        raise TopawrError(f"Cannot build the {config.type} policy: {first_line(error)}.", remedy) from error
