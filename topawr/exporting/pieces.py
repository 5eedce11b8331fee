"""One episode of the new dataset."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from topawr.assess.assessment import Assessed
from topawr.assess.flaws.idle import IDLE
from topawr.data.demos import Demo
from topawr.support.arrays import Spans, frames_of


@dataclass(frozen=True)
class Piece:
    demo: Demo
    assessed: Assessed
    # The source's frames, in several spans where a stop was closed.
    spans: Spans

    @property
    def frames(self) -> NDArray[np.int64]:
        return frames_of(self.spans)

    @property
    def is_ending(self) -> bool:
        """Whether it ends as its source does, but for an idle tail."""
        return bool((self.assessed.reasons[self.spans[-1][1] :] == IDLE.reason).all())
