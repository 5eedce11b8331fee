"""The weights of one training run."""

from topawr.assess.weighting.methods import NEARLY_EQUAL, Weighting
from topawr.support.console import note, warn

_WHY_EQUAL = {
    "prune": " The labels show few pauses, mistakes or failures. For a better policy, record more episodes.",
    "awr": " The labels show no progress above their noise, or the same progress everywhere.",
}


def announce_weights(options: Weighting, horizon: int, sample_size: float) -> None:
    note(
        f"Weighting: {options.method}, for chunks of {horizon} frames. Training concentrates on about "
        f"{sample_size:.0%} of the frames (the effective sample size)."
    )
    if options.target_ess and abs(sample_size - options.target_ess) > 0.05:
        warn(f"These labels cannot give an effective sample size of {options.target_ess}.")
    elif options.method != "uniform" and sample_size >= NEARLY_EQUAL:
        why = _WHY_EQUAL.get(options.method, "")
        warn(f"The weights are nearly equal, so there is little to gain over plain behaviour cloning.{why}")
