"""Reads every servo's registers with Feetech's own SDK. It never writes, so nothing can move."""

import operator
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import reduce
from statistics import median_low

import scservo_sdk
from serial import SerialException

from topawr.data.so_arm import JOINTS
from topawr.hardware.guard import ALARMS, FLEETING, Limits
from topawr.support.errors import TopawrError, first_line

STS3215 = 777

_BAUD = 1_000_000
_REGISTERS = 66
_TRIES = 3
_REPLY_S = 0.25
# One reading of the temperature or the voltage may be false, with a valid checksum.
_READINGS, _BETWEEN_READINGS_S = 3, 0.03
_POWER = "Check the power supply: USB alone does not power the servos."


@dataclass(frozen=True)
class Servo:
    id: int
    model: int
    firmware: str
    volts: float
    # The supply voltages that this servo accepts.
    volt_range: tuple[float, float]
    celsius: int
    alarms: int
    torque: bool
    # In encoder steps.
    position: int
    homing_offset: int
    range_min: int
    range_max: int


def read_servos(port: str) -> dict[str, Servo]:
    """Those of the six that answer, by joint."""
    handler, protocol = scservo_sdk.PortHandler(port), scservo_sdk.PacketHandler(0)
    readings: dict[str, list[Servo]] = {joint: [] for joint in JOINTS}
    try:
        handler.setBaudRate(_BAUD)
        # Left alone, the SDK spins for 34 ms and gives up: on a busy computer it starves what should answer.
        handler.ser.timeout = _REPLY_S
        for _ in range(_READINGS):
            for joint, taken in readings.items():
                servo_id = JOINTS.index(joint) + 1
                for _ in range(_TRIES):
                    data, result, _ = protocol.readTxRx(handler, servo_id, 0, _REGISTERS)
                    if result == scservo_sdk.COMM_SUCCESS and len(data) == _REGISTERS:
                        taken.append(_decode(servo_id, bytes(data)))
                        break
            readings = {joint: taken for joint, taken in readings.items() if taken}
            time.sleep(_BETWEEN_READINGS_S)
    except (SerialException, OSError) as error:
        raise TopawrError(f"Cannot read {port}: {first_line(error)}.", "Check the USB cable.") from error
    finally:
        if handler.is_open:
            handler.closePort()
    return {joint: _confirmed(taken) for joint, taken in readings.items()}


def servo_faults(servos: dict[str, Servo], limits: Limits) -> list[TopawrError]:
    if not servos:
        return [TopawrError("No servo answers.", f"{_POWER} On a Waveshare board, both jumpers go on B (USB).")]
    faults = []
    if missing := [f"{joint} (id {n})" for n, joint in enumerate(JOINTS, 1) if joint not in servos]:
        remedy = "Check the three-wire cable that leads to the first of them. New servos need lerobot-setup-motors."
        faults.append(TopawrError(f"No answer from {', '.join(missing)}.", remedy))
    usual = Counter(servo.firmware for servo in servos.values()).most_common(1)[0][0]
    for joint, servo in servos.items():
        low, high = servo.volt_range
        alarms = ", ".join(name for bit, name in ALARMS.items() if servo.alarms & bit)
        checks = [
            (servo.model != STS3215, f"is model {servo.model}, not an STS3215 (777)", "Fit an STS3215."),
            (
                servo.firmware != usual,
                f"has firmware {servo.firmware}, and the others {usual}",
                "LeRobot needs them equal: update it with Feetech's FD software.",
            ),
            (not low <= servo.volts <= high, f"gets {servo.volts} V, outside {low} to {high} V", _POWER),
            (servo.celsius >= limits.max_temperature - 5, f"is at {servo.celsius} °C", "Let it cool."),
            # A gripper that was left holding something reports an overload, and that is normal.
            (
                bool(alarms) and (joint, alarms) != ("gripper", "overload"),
                f"reports an alarm: {alarms}",
                "Support the arm, free the joint, and switch the power off and on.",
            ),
        ]
        faults += [TopawrError(f"{joint} {cause}.", remedy) for failed, cause, remedy in checks if failed]
    return faults


def _confirmed(readings: list[Servo]) -> Servo:
    lasting = reduce(operator.and_, (reading.alarms for reading in readings))
    return replace(
        readings[-1],
        celsius=min(reading.celsius for reading in readings),
        volts=median_low(reading.volts for reading in readings),
        alarms=readings[-1].alarms & (lasting | ~FLEETING),
    )


def _decode(servo_id: int, data: bytes) -> Servo:
    def word(address: int, sign_bit: int = 16) -> int:
        value = int.from_bytes(data[address : address + 2], "little")
        return -(value & ~(1 << sign_bit)) if value >> sign_bit & 1 else value

    return Servo(
        id=servo_id,
        model=word(3),
        firmware=f"{data[0]}.{data[1]}",
        volts=data[62] / 10,
        volt_range=(data[15] / 10, data[14] / 10),
        celsius=data[63],
        alarms=data[65],
        torque=bool(data[40]),
        position=word(56, 15),
        homing_offset=word(31, 11),
        range_min=word(9),
        range_max=word(11),
    )
