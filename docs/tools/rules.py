"""The text of docs/rules.md: the rules as the code states them, with their numbers."""

from collections.abc import Iterator
from pkgutil import resolve_name

from docs.tools.source import numbers, prose, purpose, table

_INTRODUCTION = """# Rules and limits

<!-- `make reference` writes this page from the code. -->

This page is made from the code's own comments. Each part names its file in `topawr/`. A number stands beside the
sentence that explains it, and several numbers are in the order of that sentence. Times are in seconds.
"""
_CHECKS = "dark recording frozen blurred swapped moved dropped jump stuck following duplicate unusual"
_METHODS = "prune awr awr_binned best_chunks paper_v1 paper_v2 rabc uniform shuffled effective_sample_size"
_PUBLISHED = "graph graph_distance compass compass_around describe gvl roboreward robodopamine vlac progresslm r2vlm"
# Under each heading: modules by their paths, and functions after a colon.
_TOPICS = {
    "Datasets": ["data/limits", "data/video", "support/texts", "support/yaml_text", "rewards/task_texts"],
    "The signal check": ["assess/signal", "assess/signal:check_signal", "labelling/plan"],
    "What training leaves out": [
        *("motion/stops", "motion/scene", "assess/flaws/idle", "assess/flaws/undone", "motion/grasps", "labels/motion"),
        *("motion/loops", "assess/takes", "assess/outcome", "assess/flaws/faults", "assess/pieces"),
    ],
    "Findings": [f"checks/{name}" for name in _CHECKS.split()],
    "Weighting": [
        "assess/weighting/methods",
        *(f"assess/weighting/methods:{name}" for name in _METHODS.split()),
        *("assess/weighting/advantage", "assess/weighting/outcomes", "assess/weighting/rollouts"),
    ],
    "Training": ["training/augmentation", "training/relative", "training/statistics", "rounds/length"],
    "Rewards": [
        *("rewards/method", "vlm/local", "rewards/fitted/model", "rewards/fitted/task", "rewards/fitted/ending"),
        *(f"rewards/published/{name}" for name in _PUBLISHED.split()),
    ],
    "Tuning": [
        *(f"research/tune/{name}" for name in ("episodes", "targets", "examples", "split", "lora", "loss")),
        "research/tune/loss:tuning_loss",
    ],
    "The arm": [
        *("trials/robots/arm/rehearsal", "trials/robots/arm/camera_check", "hardware/calibration", "hardware/guard"),
        *("hardware/leader", "trials/robots/arm/takeover", "policies/pilot", "trials/operator/presses"),
    ],
    "Recording": ["demonstrating/alerts", "demonstrating/guides"],
    "Why a policy fails": [
        *(f"diagnosis/{name}" for name in ("objects", "starts", "gaps", "stages", "exam", "offline")),
        "diagnosis/offline:miss",
        "rounds/rounds",
        "rounds/rounds:best_round",
    ],
    "The simulator": ["sim/person", "sim/keyboard", "sim/operator", "sim/placing", "sim/sensors", "sim/recording"],
}


def page() -> str:
    lines = [_INTRODUCTION]
    for topic, parts in _TOPICS.items():
        lines += [f"## {topic}", "", *(line for part in parts for line in _part(part))]
    return "\n".join(lines)


def _part(part: str) -> Iterator[str]:
    module, _, function = part.partition(":")
    if function:
        text, _ = prose(resolve_name(f"topawr.{part.replace('/', '.')}"))
        yield from (f"`{function}`: {text}", "")
        return
    yield from (f"**`{module}.py`** {purpose(module)}", "")
    if rows := [(rule, f"`{values}`") for rule, values in numbers(module)]:
        yield from table(("Rule", "Value"), rows)
