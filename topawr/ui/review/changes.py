"""The changes that the page can ask for. Each says what to do, not what results, so two tabs lose nothing."""

import uuid
from dataclasses import fields, replace
from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat

from topawr.data.episode import Episode
from topawr.labels.findings import Finding
from topawr.labels.marks import Mark, Verdict, stretch_frames
from topawr.support.errors import TopawrError


class _Change(BaseModel):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    episode: int


class SetVerdict(_Change):
    action: Literal["verdict"]
    verdict: Verdict | None

    def apply(self, episode: Episode, mark: Mark) -> Mark:
        return replace(mark, verdict=self.verdict)


class SetStretch(_Change):
    action: Literal["cut", "restore", "unmark"]
    # Seconds. No end: the episode's.
    start: FiniteFloat
    end: FiniteFloat | None

    def apply(self, episode: Episode, mark: Mark) -> Mark:
        frames = stretch_frames(episode, self.start, self.end)
        return mark.with_stretch(*frames, cut=None if self.action == "unmark" else self.action == "cut")


class SetDismissed(_Change):
    action: Literal["dismiss"]
    finding: Finding
    dismissed: bool

    def apply(self, episode: Episode, mark: Mark) -> Mark:
        return mark.with_finding(self.finding, self.dismissed)


class Undo(_Change):
    action: Literal["undo"]
    # The mark on either side of the change that is taken back.
    before: Mark
    after: Mark

    def apply(self, episode: Episode, mark: Mark) -> Mark:
        """Only what that change altered goes back, and only if nothing has altered it since."""
        if not self.before.fits(episode.length):
            raise TopawrError(f"That step was not made in episode {self.episode}.", "Change its marks directly.")
        altered = [x.name for x in fields(Mark) if getattr(self.before, x.name) != getattr(self.after, x.name)]
        if {"cuts", "restored"} & set(altered):  # no frame may be in both
            altered += ["cuts", "restored"]
        undone = replace(mark, **{name: getattr(self.before, name) for name in altered})
        if mark != undone and any(getattr(mark, name) != getattr(self.after, name) for name in altered):
            cause = f"Episode {self.episode} was marked in another place since, so that step is not undone."
            raise TopawrError(cause, "Change its marks directly.")
        return undone


type Change = Annotated[SetVerdict | SetStretch | SetDismissed | Undo, Field(discriminator="action")]
