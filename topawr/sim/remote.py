"""Resets and judges a virtual arm's scene from another process, as a person at the table would."""

import zmq

from topawr.hardware.faults import Stop

_TIMEOUT_MS = 2000


class RemoteScene:
    def __init__(self, address: str) -> None:
        # A context of its own, if never closed, would block for ever whichever thread collects it as garbage.
        self._socket: zmq.Socket = zmq.Context.instance().socket(zmq.REQ)
        self._socket.setsockopt(zmq.RCVTIMEO, _TIMEOUT_MS)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._address = address
        self._connected = False

    def reset(self, seed: int, position: int, scene: str = "clean", area: str = "usual") -> None:
        self._ask({"reset": [seed, position], "scene": scene, "area": area})

    def set_up_take(self, seed: int, number: int, scene: str, area: str, sighting: dict, fps: float | None) -> None:
        """With `fps`, a scripted demonstrator takes the leader."""
        take = {"sighting": sighting, "scene": scene, "fps": fps}
        self._ask({"reset": [seed, number], "scene": scene, "area": area, "take": take})

    def demonstrates(self) -> bool:
        """Gives the scripted demonstrator one tick. False once they are done."""
        return self._ask({"demonstrate": True})["operator_leads"]

    def task(self) -> str:
        return self._ask({})["task"]

    def outcome(self) -> tuple[bool, int]:
        """Success, and the number of stages reached, since the last reset."""
        answer = self._ask({})
        return answer["success"], answer["stage"]

    def operator_leads(self, fps: float) -> bool:
        """Gives the scripted operator one tick. Returns whether they want the arm, as a pedal would tell."""
        return self._ask({"operator_fps": fps})["operator_leads"]

    def close(self) -> None:
        self._socket.close()

    def _ask(self, request: dict) -> dict:
        try:
            if not self._connected:
                self._socket.connect(self._address)
                self._connected = True
            self._socket.send_json(request)
            answer = self._socket.recv_json()
        except zmq.ZMQError as error:
            raise Stop("The virtual arm's scene does not answer.", "Start `topawr sim serve` again.", "park") from error
        assert isinstance(answer, dict)
        return answer
