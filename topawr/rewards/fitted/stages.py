"""Learns to tell from one view which stage of the task a frame shows, and whether a step leads on or back.

Both are ridge regressions on random Fourier features (Rahimi and Recht 2007). They are solved in closed form, so a
model without one fold's episodes costs only a subtraction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from topawr.rewards.fitted.views import Floats

_WAVES = 128
_RIDGE, _STEP_RIDGE = 1.0, 0.1
# No frame makes a stage less likely than this share of chance, so that one confused view cannot veto the others.
_FLOOR = 0.05
_MOST_LOG_ODDS = 4.0


def stage_code(positions: Floats, stages: int) -> Floats:
    """(count, stages): how much each position, from 0 to 1, belongs to each stage."""
    code = np.exp(-0.5 * (positions[:, None] * (stages - 1) - np.arange(stages)) ** 2)
    return (code / code.sum(axis=1, keepdims=True)).astype(np.float32)


def random_waves(size: int, frequency: float, rng: np.random.Generator) -> Floats:
    return frequency * rng.standard_normal((size, _WAVES), np.float32)


def lift(points: Floats, waves: Floats) -> Floats:
    phases, size = points @ waves, np.float32(np.sqrt(waves.shape[1]))
    return np.hstack([np.cos(phases) / size, np.sin(phases) / size, points], dtype=np.float32)


@dataclass(frozen=True)
class Lesson:
    """One episode in one view."""

    fold: int
    lifted: Floats
    # Where each anchor is thought to be, from 0 to 1, and how much to learn from it.
    positions: Floats
    weights: Floats


@dataclass(frozen=True)
class StageModel:
    """The first axis of each array is the fold that was left out. Its last entry leaves none out."""

    # The share of the frames in each stage, and the regressions for a frame's stage and for a step's change in it.
    shares: Floats
    frames: Floats
    steps: Floats
    # Turns a step's agreement with a direction into log odds. It is 0 if the agreement of unseen episodes was chance.
    sharpness: float

    @classmethod
    def fit(cls, lessons: Sequence[Lesson], stages: int, folds: int) -> Self:
        lifted, weights = np.concatenate([x.lifted for x in lessons]), np.concatenate([x.weights for x in lessons])
        codes = [stage_code(lesson.positions, stages) for lesson in lessons]
        code, fold = np.concatenate(codes), np.concatenate([np.full(len(x.weights), x.fold) for x in lessons])
        moves, changes = np.concatenate([_moves(x.lifted) for x in lessons]), np.concatenate([_moves(x) for x in codes])
        shares = (weights @ code + 0.01) / (weights.sum() + 0.01 * stages)
        frames = _ridge(lifted, code - shares, weights, fold, folds, _RIDGE)
        steps = _ridge(moves, changes, weights, fold, folds, _STEP_RIDGE)

        grid = np.linspace(0, 1, 3 * stages)
        agreements = []
        for lesson in lessons:
            agreement = _agreement(_moves(lesson.lifted) @ steps[lesson.fold], stage_code(grid, stages))
            agreements.append(
                agreement[np.arange(len(agreement)), np.rint(lesson.positions * (len(grid) - 1)).astype(int)]
            )
        held_out, share = np.concatenate(agreements), weights / (weights.sum() + 1e-9)
        mean = share @ held_out
        return cls(shares, frames, steps, float(2 * max(mean, 0) / (share @ (held_out - mean) ** 2 + 0.01)))

    def likelihood(self, lifted: Floats, fold: int, code: Floats) -> Floats:
        """(anchors, positions): log P(frame | position) / P(frame). `code` is the positions' `stage_code`."""
        return np.log(np.maximum(lifted @ self.frames[fold] + self.shares, 0) / self.shares @ code.T + _FLOOR)

    def onwards(self, lifted: Floats, fold: int, code: Floats) -> Floats:
        """(anchors, positions): the log odds that the step to this anchor led on, if it was made at that position."""
        agreement = _agreement(_moves(lifted) @ self.steps[fold], code)
        return np.clip(self.sharpness * agreement, -_MOST_LOG_ODDS, _MOST_LOG_ODDS)


def _moves(rows: Floats) -> Floats:
    return np.diff(rows, axis=0, prepend=rows[:1])


def _agreement(changes: Floats, code: Floats) -> Floats:
    """How well each predicted change of stage fits going on at each position, with a mean square of 1."""
    slopes = np.gradient(code, axis=0)
    agreement = changes @ (slopes / np.linalg.norm(slopes, axis=1, keepdims=True)).T
    return agreement / (np.sqrt(np.square(agreement).mean(axis=1, keepdims=True)) + 1e-9)


def _ridge(inputs: Floats, targets: Floats, weights: Floats, fold: np.ndarray, folds: int, ridge: float) -> Floats:
    """(folds + 1, inputs, targets): β = (XᵀWX + λI)⁻¹ XᵀWY, without each fold and then with all."""
    grams, products = [], []
    for inside in (fold == number for number in range(folds + 1)):
        root = np.sqrt(weights[inside])[:, None]
        scaled = inputs[inside] * root
        grams.append(scaled.T @ scaled)
        products.append(scaled.T @ (targets[inside] * root))
    gram, product = np.sum(grams, axis=0) + ridge * np.eye(inputs.shape[1], dtype=np.float32), np.sum(products, axis=0)
    factors = (linalg.cho_factor(gram - left_out, check_finite=False) for left_out in grams)
    return np.array(
        [
            linalg.cho_solve(x, product - left_out, check_finite=False)
            for x, left_out in zip(factors, products, strict=True)
        ]
    )
