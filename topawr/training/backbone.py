"""The ResNets with which ACT and diffusion look at their pictures."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from lerobot.policies import PreTrainedPolicy
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from torchvision.models import get_weight

from topawr.support.errors import TopawrError, first_line

WITH_RESNETS = ("act", "diffusion")
WEIGHTS = "model.safetensors"
# Diffusion keeps a ResNet's parts in a list, under their positions.
_RESNET_PARTS = {"conv1": "0", "bn1": "1", "layer1": "4", "layer2": "5", "layer3": "6", "layer4": "7"}


def image_encoders(policy: PreTrainedPolicy) -> list[nn.Module]:
    """The ResNets of an ACT or diffusion policy."""
    if policy.config.type not in WITH_RESNETS:
        return []
    return [module for name, module in policy.named_modules() if name.endswith(".backbone")]


def load_backbone(policy: PreTrainedPolicy, source: str) -> None:
    """Start the image encoders from a ResNet in timm's or torchvision's layout."""
    encoders = image_encoders(policy)
    if not encoders:
        return
    try:
        local = Path(source).expanduser() / WEIGHTS
        if "_Weights." in source:
            weights = get_weight(source).get_state_dict()
        else:
            weights = load_file(local if local.is_file() else hf_hub_download(source, WEIGHTS))
        for encoder in encoders:
            names = {position: part for part, position in _RESNET_PARTS.items()}
            keys = {key: key.partition(".") for key in encoder.state_dict()}
            encoder.load_state_dict({k: weights[f"{names.get(p, p)}.{rest}"] for k, (p, _, rest) in keys.items()})
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        raise TopawrError(
            f"Cannot start the {policy.config.vision_backbone} image encoder from '{source}': {first_line(error)}.",
            "Check the connection, set backbone= to a matching ResNet, or backbone=null for random weights.",
        ) from error
