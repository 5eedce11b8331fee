"""Puts a function of your own inside the compass loop: `relabel(..., reward=Around(function))`."""

from dataclasses import dataclass

from topawr.rewards.estimates import Estimator
from topawr.rewards.method import Estimate, Video
from topawr.support.errors import TopawrError


@dataclass(frozen=True)
class Around:
    function: Estimator

    def __call__(self, video: Video) -> Estimate:
        raise TopawrError("Around(function) is not called directly.", "Give it to relabel, score or audit as reward.")
