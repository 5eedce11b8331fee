"""Advantage conditioning for ACT (after RECAP), as a rival of weighting.

All frames are drawn alike, and the policy is told which ones the weights reject. The tag goes in through ACT's latent.
That is zero whenever the policy runs, so zero stands for a good frame, and the checkpoint needs no change.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import torch

from topawr.assess.weighting.methods import Weighting
from topawr.training import loop, run
from topawr.training.lesson import Lesson, new_lesson
from topawr.training.losses import PerSampleLoss

# Of the mean weight.
_REJECTED_BELOW = 0.1


@contextmanager
def conditioning() -> Iterator[None]:
    """Meanwhile `topawr.train` conditions in place of weighting."""

    def fit(state, recipe, train: loop.Split, *others):
        is_bad, forward = torch.from_numpy(train.weights < _REJECTED_BELOW), PerSampleLoss.forward

        def tagged(loss: PerSampleLoss, batch: dict) -> torch.Tensor:
            tags, latent = is_bad[batch["index"], None], state.policy.model.encoder_latent_input_proj
            with latent.register_forward_pre_hook(lambda _, given: given[0] + tags):
                return forward(loss, batch)

        with patch.object(PerSampleLoss, "forward", tagged):
            return loop.fit(state, recipe, replace(train, weights=np.ones_like(train.weights)), *others)

    def with_all_frames(sources, recipe, horizon: int) -> Lesson:
        plain = new_lesson(sources, replace(recipe, weighting=Weighting("uniform")), horizon)
        return replace(new_lesson(sources, recipe, horizon), pieces=plain.pieces)

    with patch.object(run, "fit", fit), patch.object(run, "new_lesson", with_all_frames):
        yield
