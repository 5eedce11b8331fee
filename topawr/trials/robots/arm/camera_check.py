"""Opens the cameras that a policy needs, and makes sure that each is the one that it learned from.

A computer may give its USB cameras other numbers at each start, so even a named camera can be the wrong one.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from numpy.typing import NDArray

from topawr.checks.likeness import ALIKE, SOMEWHAT_ALIKE, Pictures, better_matches, likeness, sure_matches
from topawr.data.choose import short_name
from topawr.hardware import cameras
from topawr.hardware.cameras import Settings, Size
from topawr.hardware.checkup import Checkup
from topawr.support import workspace
from topawr.support.errors import TopawrError, unknown_choice
from topawr.trials.operator.operator import Operator
from topawr.trials.robots.arm.view import save_sheet

# Shares of the needed rate: below the first a camera draws a warning, and below the second it is refused.
_GOOD_RATE, _LEAST_RATE = 0.8, 0.45
# A slow camera is timed up to this many times, since the computer may have been busy for a moment.
_TIMINGS = 3
# OpenCV's that are tried. Each is also the key that chooses it.
_NUMBERS = "0123456789"


@dataclass
class CameraCheck:
    """All is by the policy's keys for its cameras. The findings and the open cameras go into `checkup`."""

    checkup: Checkup
    operator: Operator
    wanted: Mapping[str, Size | None]
    # A demonstration's first frames.
    views: Pictures
    # The policy's rate, if there is a policy.
    fps: float | None
    _settings: dict[str, Settings] = field(default_factory=dict)

    def run(self, mapping: Mapping[str, str]) -> None:
        """`mapping` is what --camera says."""
        checkup, names = self.checkup, [short_name(key) for key in self.wanted]
        for name in mapping.keys() - names:
            raise unknown_choice("camera of the policy", name, names)
        unnamed = [key for key in self.wanted if not checkup.rig.cameras and short_name(key) not in mapping]
        for key in self.wanted:
            if key not in unnamed:
                checkup.attempt("camera", partial(self._open, key, mapping.get(short_name(key))))
        if checkup.cameras.keys() & self.views.keys():
            checkup.attempt("camera view", self._compare)
        if any(self.wanted.values()) and len(self.wanted) > 1 and not self.views and not unnamed:
            message = "The policy has no pictures of its demonstrations, so swapped cameras would not be noticed."
            checkup.caution("camera view", message, "Check that each camera has the right name.")
        if unnamed:
            checkup.attempt("camera", partial(self._find, unnamed))
        for key in checkup.cameras:  # only now: cameras that share a USB bus slow each other
            checkup.attempt("camera rate", partial(self._time, key))

    def _open(self, key: str, source: str | None) -> str:
        size, checkup = self.wanted[key], self.checkup
        settings = self._settings[key] = cameras.camera_settings(checkup.rig, short_name(key), source, size)
        if checkup.rig.scene and size and size != (settings["height"], settings["width"]):
            raise TopawrError(
                f"The virtual arm's cameras give {settings['width']}×{settings['height']}, "
                f"but the policy was trained on {size[1]}×{size[0]}.",
                "They also show another table. For the virtual arm, train on a recording by `topawr sim record`.",
            )
        camera = checkup.cameras[key] = checkup.resources.enter_context(cameras.opened(key, settings, size, self.fps))
        return f"{key}, {camera.width}×{camera.height}"

    def _compare(self) -> str:
        """Refuses named cameras if others fit the demonstrations clearly better."""
        live = {key: cameras.picture(key, camera) for key, camera in self.checkup.cameras.items()}
        views = {key: view for key, view in self.views.items() if key in live}
        scores = {key: likeness(view, live[key]) for key, view in views.items()}
        if doubtful := [key for key in views if scores[key] < ALIKE]:
            for source, picture in self._unused(doubtful).items():
                if max(likeness(views[key], picture) for key in doubtful) >= SOMEWHAT_ALIKE:
                    live[source] = picture
        if better := better_matches(views, live):
            swaps = (f"'{short_name(key)}' is what camera {short_name(source)} shows" for key, source in better.items())
            cause = f"The cameras seem to be swapped: the demonstrations' {', and '.join(swaps)}. {_sheet(views, live)}"
            if not self.operator.confirms(f"{cause}\nAre they right as they are?"):
                remedy = "Correct them in the rig profile, or with --camera. If they are right, say so in a terminal."
                raise TopawrError(cause, remedy)
        for key, score in scores.items():
            if score < SOMEWHAT_ALIKE and not self.checkup.rig.scene:  # a virtual one changes before each trial
                message = f"The camera '{short_name(key)}' does not show what it did in the demonstrations."
                remedy = f"That is normal if it is on the arm. If not, it may have been moved. {_sheet(views, live)}"
                self.checkup.caution("camera view", message, remedy)
        return "no other camera fits the demonstrations better"

    def _find(self, keys: Sequence[str]) -> str:
        """Opens cameras that nothing names. They are told by their pictures, or else by the operator."""
        views, live = {key: self.views[key] for key in keys if key in self.views}, self._unused(keys)
        numbers = sure_matches(views, live)
        for key in keys:
            if key not in numbers:
                left = [number for number in live if number not in numbers.values()]
                numbers[key] = self._ask(short_name(key), left, views, live)
        return "; ".join(f"{self._open(key, numbers[key])}, is OpenCV's {numbers[key]}" for key in keys)

    def _ask(self, name: str, numbers: Sequence[str], views: Pictures, live: Pictures) -> str:
        remedy = f"Name it with --camera {name}=N, or under `cameras:` in the rig profile."
        if not numbers:
            cause = f"No camera was found for '{name}' that gives a picture of the policy's size."
            raise TopawrError(cause, f"Check its cable and its lens. `lerobot-find-cameras` lists cameras. {remedy}")
        cause = f"Cannot tell from the pictures which camera is '{name}'. {_sheet(views, live)}"
        question = f"{cause}\nWhich is it?  {'  '.join(f'[{number}]' for number in numbers)}  [q] none of them"
        choices = {number: number for number in numbers} | {"q": ""}
        if self.operator.present and (number := self.operator.choose(question, choices)):
            return number
        raise TopawrError(cause, remedy)

    def _unused(self, keys: Sequence[str]) -> dict[str, NDArray]:
        """A picture of each other camera that could be one of these, by its source for --camera."""
        rig, pictures = self.checkup.rig, dict[str, NDArray]()
        on_usb = any(key not in self._settings or self._settings[key]["type"] == "opencv" for key in keys)
        taken = [cameras.device_of(settings) for settings in self._settings.values()]
        for source in (*rig.cameras, *(_NUMBERS if on_usb else "")):
            for size in dict.fromkeys(self.wanted[key] for key in keys):
                settings = cameras.camera_settings(rig, source, source, size)
                if cameras.device_of(settings) not in taken:
                    with suppress(TopawrError):
                        pictures[source] = cameras.snapshot(source, settings)
                        taken.append(cameras.device_of(settings))
        return pictures

    def _time(self, key: str) -> str:
        name, settings, measured = short_name(key), self._settings[key], 0.0
        needed = self.fps or float(settings.get("fps") or 0)
        for _ in range(_TIMINGS):
            measured = max(measured, cameras.frame_rate(self.checkup.cameras[key]))
            if measured > _GOOD_RATE * needed:
                break
        slow = f"The camera '{name}' gives {measured:.0f} pictures a second, and {needed:g} are needed."
        if measured < _LEAST_RATE * needed:
            raise TopawrError(slow, cameras.faster(name, settings, needed))
        if measured < _GOOD_RATE * needed:
            self.checkup.caution("camera rate", slow, cameras.faster(name, settings, needed))
        return f"{key}, {measured:.0f} pictures a second"


def _sheet(views: Pictures, live: Pictures) -> str:
    """Saves both in one picture, and says where."""
    file = workspace.OUTPUTS / "cameras.jpg"
    then = {f"demonstration: {short_name(key)}": view for key, view in views.items()}
    now = {f"live: {short_name(source)}": picture for source, picture in live.items()}
    return f"See {file.absolute().as_uri()}" if save_sheet(file, [row for row in (then, now) if row]) else ""
