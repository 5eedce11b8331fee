"""How long a round trains, and whether it begins anew."""

import math
from dataclasses import dataclass

# A round has to fit in an evening.
MOST_SECONDS = 30 * 60


@dataclass(frozen=True)
class Length:
    steps: int
    # Otherwise it trains on from the best policy so far.
    is_anew: bool


def round_length(first_steps: int, growth: float, seconds_per_step: float, can_begin_anew: bool) -> Length:
    """`growth` is how many times as many frames there are now as the first policy had.

    A new policy learns much more from new demonstrations than one that trains on, but it needs all its steps.
    """
    wanted, most = round(first_steps * math.sqrt(growth)), max(1, int(MOST_SECONDS / seconds_per_step))
    return Length(min(wanted, most), can_begin_anew and first_steps <= most)
