"""Takes the wall clock out of the tests of the arm, so that they end alike on a fast machine and on a busy one.

The command's clock moves only when it sleeps. It then waits until the test has moved the virtual arm by that long, and
has looked at it. What still waits on the real clock (a reply on the serial port, a picture) is given ample time.
"""

import time
from concurrent.futures import wait
from threading import current_thread, main_thread

_AMPLE_MS = 120_000
# A reply on the bus counts as lost after this. The tests that lose one have to sit it out.
REPLY_S = 0.5


def be_patient(patch=setattr):
    from lerobot.cameras.zmq import ZMQCamera
    from lerobot.motors import SerialMotorsBus

    from topawr.hardware import bus, cameras, survey
    from topawr.sim import remote

    def connect(camera):
        """Without LeRobot's second of warming up."""
        ZMQCamera.connect(camera, warmup=False)
        camera.async_read(_AMPLE_MS)

    patch(cameras._NetworkCamera, "connect", connect)
    patch(cameras._NetworkCamera, "async_read", lambda camera, timeout_ms: ZMQCamera.async_read(camera, _AMPLE_MS))
    patch(cameras, "_MAX_AGE_MS", _AMPLE_MS)
    patch(cameras, "frame_rate", lambda camera: 30.0)  # it has its own tests
    patch(remote, "_TIMEOUT_MS", _AMPLE_MS)
    patch(survey, "_REPLY_S", REPLY_S)
    patch(SerialMotorsBus, "default_timeout", 1000 * REPLY_S)
    patch(bus, "_LATE_REPLY_S", REPLY_S / 3)


class Clock:
    """In the command's process. Only its main thread controls the arm. A virtual camera's keeps the real time."""

    def __init__(self, pipe):
        self._pipe, self._now = pipe, 1000.0

    def perf_counter(self):
        return self._now if current_thread() is main_thread() else time.perf_counter()

    def sleep(self, seconds):
        from topawr.hardware import cameras

        if current_thread() is not main_thread():
            time.sleep(seconds)
            return
        self._pipe.send(seconds)
        camera_on = self._pipe.recv()
        cameras._MAX_AGE_MS = _AMPLE_MS if camera_on else 0
        self._now += seconds

    def install(self, patch=setattr):
        from topawr.hardware import arm, leader, ticker
        from topawr.policies import pilot
        from topawr.trials.operator import operator, presses
        from topawr.trials.operator.keyboard import Keyboard

        read = Keyboard.read

        def reading(keyboard, seconds):
            typed = read(keyboard, 0 if keyboard.is_terminal else seconds)
            if seconds and typed == b"":
                self.sleep(seconds)
            return typed

        be_patient(patch)
        for module in (ticker, arm, leader, operator, presses):
            patch(module, "time", self)
        patch(pilot, "wait", lambda futures, timeout=None: wait(futures))  # thinking takes no time
        patch(Keyboard, "read", reading)


class Driver:
    """In the test's process."""

    def __init__(self, pipe, arm):
        self._pipe, self._arm, self._asleep = pipe, arm, False
        arm.real_time = False
        arm.bus.clock = lambda: arm.world.data.time

    def turn(self):
        """Let the command run until its next sleep, where it stays until the next turn."""
        try:
            if self._asleep:
                self._asleep = False
                self._pipe.send(self._arm.camera_on)
            if self._pipe.poll(0.01):
                seconds = self._pipe.recv()
                # Else a busy machine logs a goal some ticks after it was sent.
                for arm in getattr(self._arm, "arms", [self._arm]):
                    arm.port.catch_up()
                self._arm.advance(seconds)
                self._asleep = True
        except (EOFError, OSError):  # it has ended
            time.sleep(0.01)
