"""A dataset's findings, from its stored labels, and a few lines that tell them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from topawr.assess.progress_findings import progress_findings
from topawr.data.choose import as_ranges
from topawr.labels.file import Labels
from topawr.labels.findings import CAMERA_FAULTS, Finding, read_findings
from topawr.labels.measurement import Measurement

# A summary has a line for so many kinds, and lists so many episodes in each.
_KINDS, _EPISODES = 5, 8
_IN_WORDS = {
    "idle": "waiting",
    "undone": "lost progress",
    "regrasp": "a second grasp",
    "unfinished": "an unfinished task",
}


def findings_of(label_file: Path, labels: Labels, now: Mapping[int, Measurement] | None = None) -> list[Finding]:
    """All of them, dismissed or not, by episode and time. It decodes no video.

    `now` is `match(labels, episodes).measurements`, and gives the findings the numbers that the episodes have now.
    """
    checked, camera = read_findings(label_file), labels.settings.camera
    unchanged = {
        index
        for index, each in labels.measurements.items()
        if index in checked.fingerprints and checked.fingerprints[index].get(camera, "") in ("", each.fingerprint)
    }
    found = [*progress_findings(labels), *(each for each in checked.findings if each.episode in unchanged)]
    if now is not None:
        numbers = {id(measurement): index for index, measurement in now.items()}
        found = _renumbered(found, {old: numbers[id(m)] for old, m in labels.measurements.items() if id(m) in numbers})
    return sorted(found, key=lambda each: (each.episode, each.seconds or (), each.kind))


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


def _renumbered(findings: Iterable[Finding], numbers: Mapping[int, int]) -> list[Finding]:
    """A copy whose original is gone is no longer one."""
    kept = []
    for each in findings:
        if each.episode in numbers and each.original is None:
            kept.append(replace(each, episode=numbers[each.episode]))
        elif each.episode in numbers and each.original is not None and each.original in numbers:
            text = each.text.replace(f"episode {each.original}", f"episode {numbers[each.original]}")
            kept.append(replace(each, episode=numbers[each.episode], original=numbers[each.original], text=text))
    return kept
