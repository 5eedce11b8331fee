"""What tuning lowers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from topawr.research.tune.examples import Example

# The margin, in nats, rises by this much from nothing done to all done: P(True) goes from 0.05 to 0.95.
SPAN = 6.0


def tuning_loss(margins: Tensor, examples: Sequence[Example], penalty: float) -> Tensor:
    """L = mean w·(m − SPAN·(p − ½))² + penalty · mean Var(m), for the margins m = log P(True) − log P(False).

    The margin is fitted to the progress p itself, because weights come from its differences. The variance is over
    one prefix's equivalent wordings (ROBORMBENCH, 2026).
    """

    def joined(name: str) -> Tensor:
        return torch.from_numpy(np.concatenate([getattr(example, name) for example in examples])).to(margins.device)

    error = (joined("weight") * (margins - SPAN * (joined("progress") - 0.5)) ** 2).mean()
    same = torch.block_diag(*(torch.from_numpy(example.group[:, None] == example.group) for example in examples)).to(
        margins
    )
    sizes = same.sum(dim=1)
    return error + penalty * ((margins - same @ margins / sizes) ** 2)[sizes > 1].mean()
