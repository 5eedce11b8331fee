"""What `topawr audit` returns, prints and saves."""

import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from topawr.labels.readings import FROZEN, REAL, REVERSED
from topawr.research.audit.benchmarks.metrics import CLOCK
from topawr.research.audit.benchmarks.standing import VIDEOS, Standing
from topawr.research.audit.finding import RewardAudit
from topawr.research.audit.wording import BOUNDARY
from topawr.support.console import table
from topawr.support.files import shown, unused_path, write_json
from topawr.support.result import Result

FORMAT_VERSION = 1
AUDIT_FILE = "audit.json"
_SHOWN_SKIPS = 3


@dataclass(frozen=True)
class NotAudited:
    dataset: str
    # None for all of them.
    reward: str | None
    # None for all of them.
    episode: int | None
    reason: str


@dataclass(frozen=True)
class AuditResult(Result):
    output_dir: Path
    findings: list[RewardAudit]
    skipped: list[NotAudited]
    # Whether VOC is the paper's: of log P(True), at 15 prefixes.
    paper: bool
    wording_boundary: str = BOUNDARY
    benchmark: Standing | None = None

    def save(self) -> None:
        """An earlier audit that found anything else is kept under another name."""
        path = self.output_dir / AUDIT_FILE
        content = json.loads(json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, default=str))
        if path.exists() and path.read_text() != json.dumps(content, indent=2) + "\n":
            path.rename(unused_path(path.with_stem("audit-earlier")))
        write_json(path, content)

    def summary(self) -> str:
        lines = _standing(self.benchmark, self.findings) if self.benchmark else self._tables()
        for skip in self.skipped[:_SHOWN_SKIPS]:
            what = [skip.dataset, skip.reward, None if skip.episode is None else f"episode {skip.episode}"]
            lines.append(f"Not audited: {', '.join(filter(None, what))}: {skip.reason}")
        if len(self.skipped) > _SHOWN_SKIPS:
            lines.append(f"The report lists {len(self.skipped) - _SHOWN_SKIPS} more that were not audited.")
        return "\n".join([*lines, f"Next: topawr report {shlex.quote(shown(self.output_dir))}"])

    def _tables(self) -> list[str]:
        datasets = list(dict.fromkeys(audit.dataset for audit in self.findings))
        lines = [line for audit in self.findings for line in _details(audit)] if len(datasets) == 1 else []
        for dataset in datasets:
            audits = [audit for audit in self.findings if audit.dataset == dataset]
            lines += [dataset + " (simulated)" * audits[0].simulated, *_side_by_side(audits), ""]
        if len(datasets) > 1:
            lines += ["Mean over the datasets", *_means(self.findings), ""]
        return [
            *lines,
            "VOC says how steadily a reward rises with time, from -1 to 1. ± is the 95% interval over the episodes.",
            "A VOC means something only if it is higher than on the frozen and on the reversed videos.",
        ]


def _standing(standing: Standing, findings: Sequence[RewardAudit]) -> list[str]:
    rows = [
        [x.reward, f"{x.metric} ({'lower' if x.lower_is_better else 'higher'} is better)", x.episodes]
        + [None if x.values[video] is None else f"{x.values[video]:z.3f}" for video in VIDEOS]
        for x in standing.scores
    ]
    lines = [standing.title, *_table(["reward", "metric", "episodes", *VIDEOS], rows)]
    size = f", on {standing.published_episodes} episodes" if standing.published_episodes else ""
    for metric, figures in standing.published.items():
        listed = "; ".join(f"{name} {value:g}" for name, value in figures.items())
        lines.append(f"Published {metric} (arXiv {standing.paper}{size}): {listed}.")
    for score in (x for x in standing.scores if x.metric == standing.scores[0].metric):
        verdicts = Counter(audit.signal.verdict for audit in findings if audit.reward == score.reward)
        counted = ", ".join(name if score.datasets == 1 else f"{name} on {n}" for name, n in verdicts.most_common())
        text = f"The signal check says of {score.reward}: {counted}."
        if score.values[REAL] is None:
            text += f" Its {score.metric} cannot be measured: check that these episodes have outcomes that differ."
        elif unbeaten := [name for name in score.unbeaten if name != CLOCK]:
            text += (
                f" Its {score.metric} is no better than on the controls {', '.join(unbeaten)}, so do not rely on it."
            )
        lines.append(text)
    return [*lines, f"`clock` is what a reward gets that only rises with time. {standing.caveat}".rstrip()]


def _details(found: RewardAudit) -> list[str]:
    lines = [f"{found.reward}: {found.signal.meaning} {found.signal.advice}".rstrip()]
    lines.append(f"  model {found.model} {found.model_hash[:12]}".rstrip() + f", frames {found.frames_hash}")
    rows: list[list[object]] = [[name, found.voc[name], found.gain[name], found.lead.get(name)] for name in found.voc]
    lines += _table(["video", "VOC", "gain", "real video's lead"], rows)
    if found.wordings:
        header = ["wordings", "scores", "excluded", "crossing rate", "flip rate", "mean error", "selection regret"]
        rows = [
            [x.kind, x.scores, x.excluded, x.crossing_rate, x.flip_rate, x.mean_error, x.selection_regret]
            for x in found.wordings
        ]
        by = f" The wordings are model-written, by {found.wordings_by}." if found.wordings_by else ""
        lines += ["", *_table(header, rows), f"  {BOUNDARY}{by}"]
    return [*lines, "", *(f"  {line}" for line in found.detection.summary().splitlines()), ""]


def _side_by_side(findings: Sequence[RewardAudit]) -> list[str]:
    header = ["reward", "verdict", "episodes", "VOC", "frozen", "reversed", "τa", "ROC-AUC", "error", "s/episode"]
    rows = []
    for x in findings:
        vocs, auc = [x.voc.get(name) for name in (REAL, FROZEN, REVERSED)], next(iter(x.roc_auc.values()))
        rows.append([x.reward, x.signal.verdict, x.episodes, *vocs, x.kendall_tau, auc, x.progress_error, x.seconds])
    return _table(header, rows)


def _means(findings: Sequence[RewardAudit]) -> list[str]:
    """By owner, which keeps the paper's two suites apart."""
    groups = defaultdict(list)
    for audit in findings:
        groups[audit.dataset.partition("/")[0], audit.reward].append(audit.voc)
    rows = []
    for (owner, reward), vocs in groups.items():
        values = [[voc[name].mean for voc in vocs if name in voc] for name in (REAL, FROZEN, REVERSED)]
        rows.append([f"{owner}/*", reward, len(vocs), *(float(np.mean(x)) if x else None for x in values)])
    return _table(["owner", "reward", "datasets", "VOC", "frozen", "reversed"], rows)


def _table(header: list[str], rows: Sequence[Sequence[object]]) -> list[str]:
    return table(header, [list(map(_cell, row)) for row in rows])


def _cell(value: object) -> str:
    return f"{value:z.2f}" if isinstance(value, float) else "-" if value is None else str(value)
