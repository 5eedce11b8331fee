"""How often `--judge fitted` is right, and how often it asks, on a policy's trials in the simulator.

python -m benchmarks.fitted_judge POLICY [TRIALS] [SEED]

The policy's demonstrations need fitted labels. The scene's own verdict is the truth. The judge is never told
that a trial ended early, so the counts show the mistakes that it would make if it did not ask about those.
"""

import sys
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path

from topawr.data.demos import Observation
from topawr.data.so_arm import Pose
from topawr.policies.entrants import load_entrant
from topawr.policies.planner import Checkpoint
from topawr.rewards.fitted.tracks import FPS
from topawr.support.devices import choose_device
from topawr.trials.fitted_judge import FittedJudge
from topawr.trials.robots.simulator import SimStation

AT_ONCE, AT_THE_LIMIT = "ended as soon as it succeeds", "run to the time limit"


def judged_trials(policy: Path, trials: int, seed: int) -> Iterator[tuple[str, bool, bool, bool]]:
    """For each trial and each way to end it: the truth, the judge's opinion, and whether the judge was sure."""
    entrant = load_entrant(policy, None)
    card, planner = entrant.card, Checkpoint(entrant.folder, choose_device(None))
    judge, station = FittedJudge(card, None), SimStation(card, seed, (), every_camera=True)
    limit = round(2 * card.seconds * card.fps)
    for position in range(trials):
        station.prepare(position)
        planner.reset(position)
        goals: deque[Pose] = deque()
        seen: deque[Observation] = deque([station.observe()] * planner.history, planner.history)
        has_succeeded = False
        for tick in range(limit + 1):
            is_first_success = station.over() and not has_succeeded
            is_sampled = tick == 0 or int((tick + 0.5) * FPS / card.fps) > int((tick - 0.5) * FPS / card.fps)
            if is_sampled or is_first_success or tick == limit or len(goals) < planner.history:  # drawing is slow
                seen.append(station.observe())
                judge.watch(tick, seen[-1])
            if is_first_success:
                has_succeeded = True
                yield AT_ONCE, True, *judge.opinion(ended_early=False)
            if tick < limit:
                goals = goals or deque(planner.plan({position: seen}, card.task)[position])
                station.act(goals.popleft())
        last = station.over(), *judge.opinion(ended_early=False)
        yield from ((ending, *last) for ending in ([AT_THE_LIMIT] if has_succeeded else [AT_ONCE, AT_THE_LIMIT]))


def main(policy: str, trials: str = "40", seed: str = "201") -> None:
    counts = Counter(judged_trials(Path(policy), int(trials), int(seed)))
    for ending in (AT_ONCE, AT_THE_LIMIT):
        print(f"Simulated trials, {ending}:")
        for truth, name in ((True, "successes"), (False, "failures")):
            right, wrong, good_guess, bad_guess = (
                counts[ending, truth, opinion, sure] for sure in (True, False) for opinion in (truth, not truth)
            )
            print(
                f"  {name}: {right} right, {wrong} wrong, {good_guess + bad_guess} unsure ({bad_guess} guessed wrong)"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
