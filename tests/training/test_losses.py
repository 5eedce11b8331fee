import copy

import pytest
import torch
import torch.nn.functional as F
from torchvision.ops.misc import FrozenBatchNorm2d

from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, STATE, load_demos
from topawr.sim.camera import KEY
from topawr.training import policy as policies
from topawr.training.convert import policy_meta
from topawr.training.kernels import faster
from topawr.training.losses import PerSampleLoss
from topawr.training.samples import Samples

ACT = {"type": "act", "chunk_size": 12, "n_action_steps": 4, "dim_model": 32, "dim_feedforward": 32}
ACT |= {"n_encoder_layers": 1, "n_vae_encoder_layers": 1, "use_vae": True}
DIFFUSION = {"type": "diffusion", "horizon": 16, "n_action_steps": 4, "down_dims": [16, 32], "resize_shape": [64, 64]}
SECTIONS = {
    "act": ACT,
    "diffusion": DIFFUSION,
    "diffusion, masked": DIFFUSION | {"do_mask_loss_for_padding": True, "prediction_type": "sample"},
}
WEIGHTS = torch.tensor([0.0, 2.5, 0.4, 1.1])


@pytest.fixture(scope="module", params=SECTIONS)
def case(request, recorded):
    """A policy in training mode, and a batch in which two chunks are padded."""
    dataset = open_dataset(str(recorded))
    config = policies.policy_config(SECTIONS[request.param], "cpu")
    demos, _ = load_demos(dataset, dataset.episodes[:1], [STATE, KEY, ACTION])
    samples = Samples(demos, policies.windows(config, [STATE, KEY]))
    batch = samples[torch.tensor([0, 40, len(samples) - 7, len(samples) - 2]).numpy()]
    assert batch["action_is_pad"][2:].any(dim=1).all()
    batch |= {KEY: batch[KEY] / 255, STATE: batch[STATE] / 100, ACTION: batch[ACTION] / 100}
    return policies.build_policy(config, policy_meta(dataset, demos), [STATE, KEY]).train(), batch


def gradients(policy, loss):
    policy.zero_grad()
    torch.manual_seed(0)
    loss().backward()
    return torch.cat([p.grad.flatten() for p in policy.parameters() if p.grad is not None])


def assert_same(ours, theirs):
    assert (ours - theirs).norm() < 1e-4 * theirs.norm()


def test_weights_of_one_give_lerobots_gradients(case):
    policy, batch = case
    ours = gradients(policy, lambda: PerSampleLoss(policy)(batch).mean())
    assert_same(ours, gradients(policy, lambda: policy(batch)[0]))


def test_unequal_weights_give_the_gradients_of_an_explicitly_weighted_loss(case, monkeypatch):
    """The reference is LeRobot's own forward, with each sample's terms weighted where it computes them."""
    policy, batch = case
    ours = gradients(policy, lambda: (PerSampleLoss(policy)(batch) * WEIGHTS).mean())
    stock = gradients(policy, lambda: policy(batch)[0])

    for name in ("l1_loss", "mse_loss"):
        plain = getattr(F, name)
        monkeypatch.setattr(F, name, lambda *a, plain=plain, **k: plain(*a, **k) * WEIGHTS[:, None, None])
    latents = []
    hook = next(policy.children()).register_forward_hook(lambda module, given, made: latents.append(made[1]))

    def explicit():
        loss = policy(batch)[0]
        if policy.config.type == "act":
            mean, log_variance = latents[0]
            prior, posterior = (
                torch.distributions.Normal(0, 1),
                torch.distributions.Normal(mean, (log_variance / 2).exp()),
            )
            divergence = torch.distributions.kl_divergence(posterior, prior).sum(dim=-1)
            loss = loss + policy.config.kl_weight * ((WEIGHTS - 1) * divergence).mean()
        return loss

    expected = gradients(policy, explicit)
    hook.remove()
    assert (stock - expected).norm() > 0.05 * expected.norm()
    assert_same(ours, expected)


def test_the_faster_kernels_give_lerobots_gradients_and_are_undone(case):
    """Without dropout, whose masks are drawn another way."""
    policy, batch = copy.deepcopy(case[0]), case[1]
    for module in policy.modules():
        if isinstance(module, FrozenBatchNorm2d):
            for values in module.buffers():
                values.uniform_(0.5, 1)
        elif isinstance(module, torch.nn.Dropout):
            module.p = 0
        elif isinstance(module, torch.nn.MultiheadAttention):
            module.dropout = 0
    with faster(policy):
        ours = gradients(policy, lambda: PerSampleLoss(policy)(batch).mean())
    assert not any("forward" in vars(module) for module in policy.modules())
    assert_same(ours, gradients(policy, lambda: policy(batch)[0]))


def test_the_faster_dropout_drops_its_share_keeps_the_mean_and_follows_the_seed(case):
    ones, masks = torch.ones(1001, 999), []
    with faster(case[0]):
        for seed in (0, 0, 1):
            torch.manual_seed(seed)
            masks.append(torch.nn.Dropout(0.1)(ones))
        assert torch.nn.Dropout(0.1).eval()(ones).equal(ones)
    assert (masks[0] == 0).float().mean() == pytest.approx(0.1, abs=0.002)
    assert masks[0].mean() == pytest.approx(1, abs=0.002)
    assert masks[0].equal(masks[1])
    assert (masks[0] + masks[2] == 0).float().mean() == pytest.approx(0.01, abs=0.001)
