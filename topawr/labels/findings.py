"""What is wrong with an episode, and the file beside the labels that keeps what the recording itself shows."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from topawr.support.arrays import Span
from topawr.support.files import read_versioned, write_json, writing

FORMAT_VERSION = 1
# With one of these, a camera's pictures would teach a policy something false. A camera that was moved still sees.
CAMERA_FAULTS = ("camera_dark", "camera_frozen", "camera_blurred", "camera_swapped")


@dataclass(frozen=True)
class Finding:
    episode: int
    kind: str
    # From and to. None: it is about the whole episode.
    seconds: tuple[float, float] | None
    # Whole sentences, without the episode's number or the times.
    text: str
    # The camera's key or the joint's name, if it is about one.
    subject: str | None = None
    # The episode that this one repeats.
    original: int | None = None

    def line(self) -> str:
        when = ", {:.1f}-{:.1f} s".format(*self.seconds) if self.seconds else ""
        return f"Episode {self.episode}{when}: {self.text}"


def seconds_of(span: Span, fps: float) -> tuple[float, float]:
    """The time for which these frames are shown."""
    return round(float(span[0]) / fps, 2), round(float(span[1]) / fps, 2)


@dataclass(frozen=True)
class Checked:
    """What the checks of the recording found, by the numbers that the episodes had then."""

    findings: list[Finding]
    # By episode and camera: the fingerprint of the video that was checked.
    fingerprints: dict[int, dict[str, str]]


def findings_path(label_file: Path) -> Path:
    return label_file.with_suffix(".findings.json")


def write_findings(label_file: Path, checked: Checked) -> None:
    with writing(path := findings_path(label_file)):
        write_json(path, {"format_version": FORMAT_VERSION, **asdict(checked)})


def read_findings(label_file: Path) -> Checked:
    """Empty for labels that were made without checks."""
    remedy = "Run `topawr relabel` on the dataset again."
    return read_versioned(findings_path(label_file), FORMAT_VERSION, _checked, remedy) or Checked([], {})


def _checked(content: dict[str, Any]) -> Checked:
    findings = []
    for each in content["findings"]:
        start, end = each["seconds"] or (0, 0)
        seconds = (float(start), float(end)) if each["seconds"] else None
        subject = None if each["subject"] is None else str(each["subject"])
        original = None if each["original"] is None else int(each["original"])
        findings.append(Finding(int(each["episode"]), str(each["kind"]), seconds, str(each["text"]), subject, original))
    return Checked(findings, {int(index): dict(own) for index, own in content["fingerprints"].items()})
