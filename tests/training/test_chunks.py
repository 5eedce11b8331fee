import pytest
import torch

from topawr.training.augmentation import augmented
from topawr.training.chunks import policy_section
from topawr.training.policy import horizon, policy_config
from topawr.training.request import read_request


@pytest.mark.parametrize(
    ("words", "fps", "lengths"),
    [
        ("recipe=awr_fast", 30, (48, 12)),
        ("recipe=awr_fast", 10, (16, 4)),
        ("recipe=awr_pick_cube", 30, (48, 12)),
        ("recipe=awr policy.type=diffusion", 25, (39, 10)),
        ("recipe=awr policy.type=diffusion policy.horizon=8", 30, (7, 7)),
        ("recipe=awr policy.chunk_size=5", 30, (5, 5)),
        ("recipe=awr policy.chunk_size='200'", 30, (200, 12)),
        ("recipe=awr policy.n_action_steps=80", 30, (80, 80)),
        ("recipe=awr policy.temporal_ensemble_coeff=0.01", 30, (48, 1)),
        ("recipe=awr chunk_seconds=0.1", 30, (12, 12)),
        ("--policy.type=act", 30, (100, 100)),
        ("--policy.type=diffusion", 30, (63, 32)),
    ],
)
def test_seconds_become_frames_unless_frames_are_given(words, fps, lengths):
    config = policy_config(policy_section(read_request(None, words.split(), None).recipe, fps), "cpu")
    assert (horizon(config), config.n_action_steps) == lengths


def test_a_lerobot_line_gets_no_augmentation():
    line, ours = (read_request(None, [word], None) for word in ("--policy.type=act", "recipe=awr"))
    assert (line.name, line.recipe.augment, ours.recipe.augment) == ("awr", False, True)


@pytest.mark.parametrize(("camera", "most"), [("observation.images.left_wrist", 2), ("observation.images.top", 6)])
def test_augmentation_moves_and_lights_each_sample_a_little_and_its_ticks_alike(camera, most):
    torch.manual_seed(0)
    pictures = torch.full((200, 2, 3, 72, 96), 50, dtype=torch.uint8)
    pictures[..., 30, 40] = 150
    changed = augmented(pictures, camera)
    assert changed.shape == pictures.shape
    assert torch.equal(changed[:, 0], changed[:, 1])
    spots = {divmod(int(sample[0, 0].argmax()), 96) for sample in changed}
    assert {y - 30 for y, _ in spots} == {x - 40 for _, x in spots} == set(range(-most, most + 1))
    gains = changed[:, 0, :, 0, 0] * 255 / 50
    assert 0.72 <= gains.min() < 0.8 < 1.2 < gains.max() <= 1.32
    assert (gains[:, 0] != gains[:, 1]).all()
