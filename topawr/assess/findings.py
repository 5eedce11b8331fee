"""A few lines that tell a dataset's findings."""

from collections.abc import Sequence

from topawr.data.choose import as_ranges
from topawr.labels.findings import CAMERA_FAULTS, Finding

# A summary has a line for so many kinds, and lists so many episodes in each.
_KINDS, _EPISODES = 5, 8
_IN_WORDS = {
    "idle": "waiting",
    "undone": "lost progress",
    "regrasp": "a second grasp",
    "unfinished": "an unfinished task",
}


def summarise(findings: Sequence[Finding], episodes: int, verbose: bool) -> str:
    """An example of each kind, or only of the first. Cameras come first, since they decide what is trained on."""
    if not findings:
        return "Findings: none."
    kinds: dict[str, list[Finding]] = {}
    for each in findings:
        kinds.setdefault(each.kind, []).append(each)
    order = sorted(kinds, key=lambda kind: (kind not in CAMERA_FAULTS, kind == "idle", len(kinds[kind])))
    lines = [f"Findings in {len({each.episode for each in findings})} of {episodes} episodes."]
    shown = _KINDS if verbose else 1
    for kind in order[:shown]:
        example = max(kinds[kind], key=lambda each: each.seconds[1] - each.seconds[0] if each.seconds else 1e9)
        others = {each.episode for each in kinds[kind]} - {example.episode}
        more = f"{len(others)} more episodes" if len(others) > _EPISODES else f"episodes {as_ranges(others)}"
        more = f"episode {min(others)}" if len(others) == 1 else more
        lines.append(f"  {example.line()}" + (f" Likewise in {more}." if others else ""))
    if order[shown:]:
        lines.append("  Also: " + ", ".join(_counted(kind, kinds[kind]) for kind in order[shown:]) + ".")
    return "\n".join(lines) if verbose else " ".join(line.strip() for line in lines)


def _counted(kind: str, findings: Sequence[Finding]) -> str:
    return f"{_IN_WORDS.get(kind, kind.replace('_', ' '))} in {len({each.episode for each in findings})}"
