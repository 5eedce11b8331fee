"""`topawr report`: one HTML page that opens offline."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from topawr.commands.labelled import dataset_of, facts_alone, labelled_facts
from topawr.data.choose import choose_episodes
from topawr.data.dataset import open_dataset
from topawr.data.profile import dataset_profile
from topawr.labels import foreign
from topawr.labels.file import label_path, read_labels
from topawr.research.audit.result import AUDIT_FILE
from topawr.rounds.folder import IMPROVE_FILE
from topawr.support import workspace
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError
from topawr.support.files import claimed, shown, writing
from topawr.support.result import Result
from topawr.training.recipe import RECIPE_FILE
from topawr.trials.plan import PLAN_FILE
from topawr.ui.labels import labels_section
from topawr.ui.page import Section, require_replaceable, write_page
from topawr.ui.rounds import rounds_sections
from topawr.ui.runs import audit_section, evaluation_section, training_section
from topawr.ui.videos import Media


@dataclass(frozen=True)
class ReportResult(Result):
    path: Path
    # The kind of each path that it shows: labels, audit, training, evaluation or rounds.
    sections: list[str]
    # The folder that has to travel with the page, if it has videos.
    videos: Path | None
    overlays: list[Path]

    def summary(self) -> str:
        lines = [f"Report: {shown(self.path)}"]
        if self.videos:
            overlays = f", with {len(self.overlays)} overlays" if self.overlays else ""
            lines.append(f"  Its videos are in {shown(self.videos)}{overlays}. Keep that folder beside it.")
        return "\n".join([*lines, f"Next: open {self.path.resolve().as_uri()}"])


def report(
    *paths: str | Path,
    out: str | Path | None = None,
    repo_id: str | Path | None = None,
    outcomes: str | Path | None = None,
    episodes: str | Iterable[int] | None = None,
    videos: bool = True,
    overlay: bool = False,
) -> ReportResult:
    """A section for each label file (or its dataset), audit, training run, evaluation and set of rounds."""
    found = [_recognise(Path(path).expanduser()) for path in paths or [_latest_labels()]]
    if overlay and not (videos and any(kind == "labels" for kind, _ in found)):
        raise TopawrError("--overlay draws labels on their videos.", "Give a label file, and leave out --no-videos.")
    wanted = Path(out).expanduser() if out else workspace.OUTPUTS / "reports" / f"{found[0][0]}.html"
    with claimed(wanted, bool(out), "--out") as page:
        require_replaceable(page)
        media = Media(page.with_name(f"{page.stem}_files"))
        filming = media if videos else None
        builders: dict[str, Callable[[Path], list[Section]]] = {
            "labels": lambda path: [_labels(path, repo_id, outcomes, episodes, filming, overlay)],
            "audit": lambda path: [audit_section(path)],
            "training": lambda path: [training_section(path)],
            "evaluation": lambda path: [evaluation_section(path, filming)],
            "rounds": lambda path: rounds_sections(path, filming),
        }
        sections = [section for kind, path in found for section in builders[kind](path)]
        with writing(page, "Free some space, or give --out a place on another disk. --no-videos needs less."):
            media.write()
            write_page(page, sections)
    folder = media.folder if videos and media.folder.is_dir() else None
    return ReportResult(page, [kind for kind, _ in found], folder, list(filter(Path.exists, media.overlays)))


def _labels(
    path: Path,
    repo_id: str | Path | None,
    outcomes: str | Path | None,
    episodes: str | Iterable[int] | None,
    media: Media | None,
    overlay: bool,
) -> Section:
    labels, profile = read_labels(path), dataset_profile(repo_id) if repo_id else None
    dataset = open_dataset(profile.repo_id, profile.root) if profile else dataset_of(path)
    if dataset is None:
        if outcomes or episodes is not None:
            raise TopawrError(f"The dataset of {path} is not beside it.", "Name it with --repo-id.")
        if media:
            warn("The labels' dataset is not beside them, so there are no videos. Name it with --repo-id.")
        return labels_section(path, facts_alone(path, labels), None, {})
    chosen = choose_episodes(dataset, episodes)
    if media:
        dataset.fetch_videos((x for x in chosen if x.index in labels.measurements), labels.settings.camera)
    table = Path(outcomes).expanduser() if outcomes else profile.outcomes if profile else None
    facts, footage = labelled_facts(path, labels, dataset, table)
    filmed = {episode.index: footage[episode.index] for episode in chosen if episode.index in footage}
    return labels_section(path, facts or facts_alone(path, labels), dataset, filmed, media, overlay)


def _latest_labels() -> str:
    for entry in workspace.recent("labels"):
        note(f"Using the latest labels here: {shown(Path(entry.path))}")
        return entry.path
    raise TopawrError("Nothing was named, and nothing has been labelled here.", "Run `topawr relabel`, or give a path.")


def _recognise(path: Path) -> tuple[str, Path]:
    if path.suffix == ".parquet" and path.is_file():
        if foreign.is_foreign(path):
            remedy = (
                f"Bring it in first: topawr relabel --repo-id DATASET --reward scores:{shown(path)} --name imported"
            )
            raise TopawrError(f"{path} is another program's score file.", remedy)
        return "labels", path
    if path.name.startswith("audit") and path.suffix == ".json" and path.is_file():
        return "audit", path
    folder = path.parent if path.is_file() else path
    if (folder / AUDIT_FILE).is_file():
        return "audit", folder / AUDIT_FILE
    for kind, name in (("rounds", IMPROVE_FILE), ("evaluation", PLAN_FILE), ("training", RECIPE_FILE)):
        if (folder / name).is_file():
            return kind, folder
    made = [
        Path(entry.path)
        for entry in workspace.recent("labels")
        if str(path) == entry.repo_id or Path(entry.root) == path.resolve()
    ]
    for file in [*made, label_path(path), *sorted(path.glob("scores/*.parquet"))]:
        if file.is_file():
            return _recognise(file)
    raise TopawrError(
        f"{path} holds nothing to report on." if path.exists() else f"{path} does not exist.",
        "Give a label file or a labelled dataset, or the folder of an audit, a training run, an evaluation or rounds.",
    )
