"""A virtual arm: the simulator in real time, behind a pseudo-terminal and LeRobot's network cameras."""

import base64
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml
import zmq

from topawr.data.choose import short_name
from topawr.data.so_arm import GRIPPER, JOINTS, STEPS_PER_DEGREE, Pose, Scale
from topawr.hardware.guard import OVERLOAD
from topawr.hardware.ticker import Ticker
from topawr.sim import camera, servos
from topawr.sim.demonstrator import any_flaw
from topawr.sim.leader import VirtualLeader
from topawr.sim.operator import ScriptedOperator
from topawr.sim.person import DEMONSTRATORS
from topawr.sim.placing import Sighting, put_objects
from topawr.sim.port import VirtualPort
from topawr.sim.sensors import CleanSensors, RealisticSensors, Sensors
from topawr.sim.tasks import Task
from topawr.sim.truth import Referee
from topawr.sim.world import REST_POSE, START_POSE, World, mujoco, trial_layout
from topawr.support.errors import TopawrError
from topawr.support.files import write_json

_LOOPBACK = "127.0.0.1"
_PHYSICS_HZ, _CAMERA_HZ = 100, 30
# Like the real servo, one that pushes this hard for this long raises its overload alarm.
_OVERLOAD_SHARE, _OVERLOAD_S = 0.8, 2.0
# This long after a trial's last tick, the scripted operator takes their hand off the leader.
_LETS_GO_S = 0.5
# Arbitrary, of both signs, as on an assembled arm.
_HOMING_OFFSETS = (412, -873, 1290, -57, 96, 701)


class VirtualArm:
    """A context manager. Inside it `link` is a serial port, and `profile` the rig profile that reaches it."""

    def __init__(
        self,
        task: Task,
        link: Path,
        calibration: Mapping[str, Mapping[str, int]] | None = None,
        with_leader: bool = False,
    ) -> None:
        """`calibration` is what the servos hold. Default: the simulated joints' own ranges."""
        self.link = link.absolute()
        self.profile = self.link.with_name(f"{link.name}.yaml")
        self.calibration_file = self.link.with_name(f"{link.name}.json")
        self.world = World(task)
        self.world.reset(trial_layout(0, 0), REST_POSE)
        self._calibration = calibration or _own_calibration(self.world)
        self._scale = Scale.of(self._calibration, "degrees")
        self.bus = servos.Bus(self._calibration)
        self.port = VirtualPort(self.link, self.bus)
        self.leader = VirtualLeader(self.link, self._calibration, REST_POSE) if with_leader else None
        # It begins to watch at a trial's first tick. Its habits follow from the starting position.
        self._operator: ScriptedOperator | None = None
        self._layout, self._operator_ticked_at = trial_layout(0, 0), 0.0
        self._demonstration: Iterator[Pose] = iter(())
        # Clear it to make the cameras die.
        self.camera_on = True
        self.camera_fps: float = _CAMERA_HZ
        # Clear it to make the world stand still between calls of `advance`.
        self.real_time = True
        self._clean, self._realistic = CleanSensors(self.world), RealisticSensors(self.world)
        # The front camera of the clean scene, in which the arm stays until a trial asks for the other.
        self.eye = self._clean.eye
        self._sensors: Sensors = self._clean
        # Held while the world is read or changed.
        self.lock = threading.Lock()
        self._referee = Referee(self.world)
        self._offsets = self._words(servos.HOMING_OFFSET)
        self._strained_s = np.zeros(len(JOINTS))
        self._running = threading.Event()

    def __enter__(self) -> "VirtualArm":
        self._require_free()
        self._sense(0)
        self._context = zmq.Context()
        front, wrist, scene = (self._context.socket(kind) for kind in (zmq.XPUB, zmq.XPUB, zmq.REP))
        ports = [socket.bind_to_random_port(f"tcp://{_LOOPBACK}") for socket in (front, wrist, scene)]
        try:
            self.link.parent.mkdir(parents=True, exist_ok=True)
            write_json(self.calibration_file, self._calibration)
            self.profile.write_text(self._profile_text(*ports))
            if self.leader:
                write_json(self.leader.calibration_file, self.leader.calibration)
                self.leader.port.plug_in()
            self.port.plug_in()
        except OSError as error:
            raise TopawrError(f"Cannot create {self.link}: {error.strerror}.", "Choose another --link.") from error
        self._running.set()
        pictures = {camera.KEY: front, camera.WRIST_KEY: wrist}
        jobs: list[Callable[[], None]] = [lambda: self._simulate(scene), lambda: self._film(pictures)]
        self._threads = [threading.Thread(target=job, daemon=True) for job in jobs]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.clear()
        self.unplug()
        if self.leader:
            self.leader.port.unplug()
        for thread in self._threads:
            thread.join()
        self._context.destroy(linger=0)

    def unplug(self) -> None:
        """Pull the USB cable. The servos keep their power and their goals."""
        self.port.unplug()

    def advance(self, seconds: float) -> None:
        with self.lock:
            self.world.set_torque(np.array([servo.registers[servos.TORQUE] > 0 for servo in self.bus.servos]))
            self.world.step(self._goal(), seconds)
            self._referee.watch()
            self._sense(seconds)
            if self.leader:
                if self._operator and self.world.data.time - self._operator_ticked_at > _LETS_GO_S:
                    self.leader.hand = None
                self.leader.advance(seconds)

    def _goal(self) -> Pose:
        # A new homing offset moves the zero, as it does on the real servo.
        return self._scale.from_steps(np.array([servo.target for servo in self.bus.servos]) + self._offset_change())

    def _simulate(self, scene: zmq.Socket) -> None:
        last = time.perf_counter()
        while self._running.is_set():
            asked = scene.poll(1000 // _PHYSICS_HZ)
            now = time.perf_counter()
            seconds, last = min(now - last, 0.1), now
            if self.real_time:
                self.advance(seconds)
            if asked:
                with self.lock:
                    scene.send_json(self._answer(scene))

    def _answer(self, scene: zmq.Socket) -> dict[str, object]:
        with suppress(ValueError, TypeError, KeyError):  # any other request asks only for the outcome
            request: Any = scene.recv_json()
            if "reset" in request:
                self._reset(trial_layout(*request["reset"]), request.get("scene"), request.get("area"))
                self._set_up_take(request.get("take"))
            elif self.leader and "demonstrate" in request:
                self.leader.hand = next(self._demonstration, None)
            elif self.leader:
                fps = float(request["operator_fps"])
                self._operator = self._operator or ScriptedOperator(self.world, fps, self._layout)
                self.leader.hand = self._operator.step(self._goal())
                self._operator_ticked_at = self.world.data.time
        leads = self.leader is not None and self.leader.hand is not None
        outcome = {"success": bool(self._referee.success), "stage": self._referee.stage}
        return outcome | {"operator_leads": leads, "task": self.world.task.instruction}

    def _reset(self, layout: np.random.Generator, scene: object, area: object) -> None:
        self.world.area = "wide" if area == "wide" else "usual"
        self.world.place_objects(layout)
        self._sensors = self._realistic if scene == "realistic" else self._clean
        self._sensors.reset(layout)
        self._referee = Referee(self.world)
        self._operator, self._layout = None, layout
        if self.leader:
            self.leader.hand = None

    def _set_up_take(self, take: Mapping[str, Any] | None) -> None:
        """For `topawr record`. A scripted demonstrator brings the leader to the start pose, and waits there."""
        self._demonstration = iter(())
        if take is None:
            return
        put_objects(self.world, Sighting(**take["sighting"]), self._layout)
        if self.leader and take["fps"]:
            self.leader.hand = START_POSE
            self._demonstration = self._demonstrate(take["scene"], float(take["fps"]))

    def _demonstrate(self, scene: str, fps: float) -> Iterator[Pose]:
        yield from DEMONSTRATORS[scene](self.world, fps, self._layout).perform(any_flaw(self._layout))

    def _sense(self, seconds: float) -> None:
        pose = self._sensors.joints(self.world.pose)
        steps = (self._scale.to_steps(pose) - self._offset_change()).round().astype(int)
        load = self.world.load
        self._strained_s = np.where(np.abs(load) > _OVERLOAD_SHARE, self._strained_s + seconds, 0)
        for servo, position, share, strained in zip(self.bus.servos, steps, load, self._strained_s, strict=True):
            servo.set_word(servos.POSITION, int(position))
            servo.set_word(servos.LOAD, round(1000 * share))
            servo.registers[servos.ALARM] = OVERLOAD if strained > _OVERLOAD_S else 0

    def _film(self, sockets: Mapping[str, zmq.Socket]) -> None:
        """Only a camera that somebody watches is drawn."""
        still, ticker = mujoco.MjData(self.world.model), Ticker(_CAMERA_HZ)
        watched = dict.fromkeys(sockets, False)
        while self._running.is_set():
            for key, socket in sockets.items():
                while socket.poll(0):  # 1 when the first viewer comes, and 0 when the last one goes
                    watched[key] = socket.recv()[:1] == b"\x01"
            with self.lock:
                mujoco.mj_copyData(still, self.world.model, self.world.data)
            keys = {key for key in sockets if watched[key] and self.camera_on}
            pictures = self._sensors.pictures(still, keys)
            # The clean scene has no wrist camera of its own, but the rig's must always answer.
            pictures |= self._realistic.pictures(still, keys - pictures.keys())
            for key, picture in pictures.items():
                # LeRobot's ZMQCamera hands on the channels in the order in which they were encoded.
                text = base64.b64encode(cv2.imencode(".bmp", picture)[1].tobytes()).decode()
                sockets[key].send_json({"images": {short_name(key): text}})
            ticker.period = 1 / self.camera_fps
            ticker.wait()

    def _words(self, address: int) -> np.ndarray:
        return np.array([servo.word(address) for servo in self.bus.servos])

    def _offset_change(self) -> np.ndarray:
        return self._words(servos.HOMING_OFFSET) - self._offsets

    def _require_free(self) -> None:
        """Only what an earlier virtual arm left behind is replaced."""
        ours = self.profile.is_file() and "scene: tcp" in self.profile.read_text(errors="replace")
        taken = [self.link] if ours else [self.link, self.profile, self.calibration_file]
        if self.leader:
            taken += [self.leader.link] if ours else [self.leader.link, self.leader.calibration_file]
        for path in taken:
            if path.exists():
                raise TopawrError(f"{path} already exists.", "Choose another --link, or stop the arm that uses it.")

    def _profile_text(self, front_port: int, wrist_port: int, scene_port: int) -> str:
        size = {"width": camera.WIDTH, "height": camera.HEIGHT, "fps": _CAMERA_HZ}
        cameras = {
            name: {"type": "zmq", "server_address": _LOOPBACK, "port": port, "camera_name": name} | size
            for name, port in ((camera.NAME, front_port), (camera.WRIST_NAME, wrist_port))
        }
        profile = {
            "type": "so100",
            "port": str(self.link),
            "calibration": self.calibration_file.name,
            "units": "degrees",
            "cameras": cameras,
            "rest_pose": REST_POSE.tolist(),
            "scene": f"tcp://{_LOOPBACK}:{scene_port}",
        }
        return "# A virtual arm. `topawr sim serve` rewrites this file.\n" + yaml.safe_dump(profile, sort_keys=False)


def _own_calibration(world: World) -> dict[str, dict[str, int]]:
    low, high = ((2047 + end * STEPS_PER_DEGREE).round().astype(int).tolist() for end in world.ranges)
    assert low[GRIPPER] == 2047  # so that the gripper's 0 to 100 percent are its 0 to 100 degrees
    return {
        joint: {
            "id": n + 1,
            "drive_mode": 0,
            "homing_offset": _HOMING_OFFSETS[n],
            "range_min": low[n],
            "range_max": high[n],
        }
        for n, joint in enumerate(JOINTS)
    }
