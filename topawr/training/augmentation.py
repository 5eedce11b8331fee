"""Augmentation: what differs between the day of the recording and the day of the trial."""

from dataclasses import replace

import torch
from lerobot.transforms import BatchedImageTransforms, ImageTransformsConfig
from torch import Tensor

from topawr.data.choose import is_on_the_arm
from topawr.support.errors import TopawrError, first_line
from topawr.training.image_size import Size

# A camera is knocked by up to this share of its picture's longer side. One that is screwed to the arm moves less, and
# the policy needs it to aim.
_SHIFT, _SHIFT_ON_THE_ARM = 0.06, 0.02
# The light changes by up to these shares: all of it, and each colour.
_BRIGHTNESS, _COLOUR = 0.2, 0.1
# A transform that gives the same picture so many times is not random.
_DRAWS = 200


def augmented(pictures: Tensor, camera: str) -> Tensor:
    """Bytes in, and 0..1 out. They are (samples, [ticks,] 3, height, width), and a sample's ticks change alike."""
    count, (height, width) = len(pictures), pictures.shape[-2:]
    most = max(1, round((_SHIFT_ON_THE_ARM if is_on_the_arm(camera) else _SHIFT) * max(height, width)))
    padded = pictures.flatten(0, -4).movedim(1, -1)
    for axis in (1, 2):  # torch's own padding takes eight times as long
        padded = torch.cat([*[padded.narrow(axis, 0, 1)] * most, padded, *[padded.narrow(axis, -1, 1)] * most], axis)
    corners = torch.randint(2 * most + 1, (count, 2)).tolist()
    samples = zip(padded.chunk(count), corners, strict=True)
    parts = [sample[:, y : y + height, x : x + width] for sample, (y, x) in samples]
    gains = (1 + _BRIGHTNESS * (2 * torch.rand(count, 1) - 1)) * (1 + _COLOUR * (2 * torch.rand(count, 3) - 1)) / 255
    # Row by row: a CPU is slow along three numbers at a time.
    rows = (
        torch.stack(parts).view(count, -1, 3 * width).float().mul_(gains.to(pictures.device).repeat(1, width)[:, None])
    )
    return rows.clamp_(max=1).view(*pictures.shape[:-3], height, width, 3).movedim(-1, -3)


def require_random(options: ImageTransformsConfig, size: Size) -> None:
    """A checkpoint cannot apply LeRobot's transforms, so none may change every picture in the same way."""
    used = {name: transform for name, transform in options.tfs.items() if options.enable and transform.weight > 0}
    picture = torch.randint(256, (1, 3, *size), dtype=torch.uint8)
    for name, transform in used.items():
        try:
            alone = BatchedImageTransforms(replace(options, tfs={name: transform}, max_num_transforms=1))
            first = alone(picture)
        except (ValueError, TypeError, RuntimeError) as error:
            remedy = "Correct its type or kwargs. It must keep the picture's size; to shrink pictures, set image_size."
            raise TopawrError(f"dataset.image_transforms.tfs.{name} is wrong: {first_line(error)}.", remedy) from error
        is_always_used = len(used) <= options.max_num_transforms
        is_suspect = is_always_used and transform.type != "ColorJitter" and not first.equal(picture)
        if first.shape != picture.shape or (is_suspect and all(alone(picture).equal(first) for _ in range(_DRAWS))):
            raise TopawrError(
                f"dataset.image_transforms.tfs.{name} changes all training pictures alike, but none on the arm.",
                "Keep only random changes there. To shrink pictures, set image_size. Diffusion has policy.crop_ratio.",
            )
