"""How long a round trains, and whether it begins anew."""

from dataclasses import dataclass

# A round has to fit in an evening.
_MOST_SECONDS = 30 * 60
# Training draws each frame about this often. More gained nothing in the simulator.
_PASSES = 6


@dataclass(frozen=True)
class Length:
    steps: int
    # Otherwise it trains on from the best policy so far.
    is_anew: bool


def round_length(first_steps: int, batches: float, seconds_per_step: float, anew: bool | None) -> Length:
    """`batches` hold all the frames once. Without `anew`, it begins anew if that fits in the time.

    A new policy learns much more from new demonstrations than one that trains on. But it needs all its steps.
    """
    enough, fitting = round(_PASSES * batches), int(_MOST_SECONDS / seconds_per_step)
    if first_steps <= fitting if anew is None else anew:
        return Length(max(first_steps, min(enough, fitting, 2 * first_steps)), True)
    return Length(max(1, min(enough, fitting, first_steps)), False)
