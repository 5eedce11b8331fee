"""Six Feetech STS3215 servos, byte by byte: their registers, their protocol, and their faults."""

import random
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from topawr.data.so_arm import JOINTS
from topawr.hardware.survey import STS3215

PING, READ, WRITE, SYNC_READ, SYNC_WRITE = 0x01, 0x02, 0x03, 0x82, 0x83
FIRMWARE, MODEL, ID, RANGE_MIN, RANGE_MAX, MAX_VOLTS, MIN_VOLTS, HOMING_OFFSET = 0, 3, 5, 9, 11, 14, 15, 31
TORQUE, GOAL, POSITION, LOAD, VOLTS, CELSIUS, ALARM = 40, 42, 56, 60, 62, 63, 65
MAX_TORQUE, TORQUE_LIMIT = 16, 48

_HEADER = b"\xff\xff"
_BROADCAST = 0xFE
_SIGN_BITS = {HOMING_OFFSET: 11, GOAL: 15, POSITION: 15, LOAD: 10}
_READ_ONLY = {*range(ID), *range(POSITION, 71)}


@dataclass
class Faults:
    """Set these at any time. The counts go down as replies are hit."""

    drop: int = 0
    corrupt: int = 0
    delay: int = 0
    delay_seconds: float = 0.08
    # Ids of servos that neither hear nor answer.
    mute: set[int] = field(default_factory=set)
    # Alarm bits by id, on top of those that the physics raises.
    alarms: dict[int, int] = field(default_factory=dict)
    # As on a real servo, one of each one's temperature readings in this many is false, and within this range of °C.
    false_heat_every: int = 120
    false_heat: tuple[int, int] = (41, 98)


@dataclass(frozen=True)
class Write:
    """An entry of the bus's log."""

    time: float
    id: int
    register: int
    value: int


class Servo:
    def __init__(self, calibration: Mapping[str, int]) -> None:
        self.registers = bytearray(256)
        self.registers[FIRMWARE : FIRMWARE + 2] = (3, 10)
        initial = {ID: calibration["id"], MAX_VOLTS: 140, MIN_VOLTS: 40, VOLTS: 121, CELSIUS: 31}
        for address, value in initial.items():
            self.registers[address] = value
        for address, value in {MODEL: STS3215, MAX_TORQUE: 1000, TORQUE_LIMIT: 1000}.items():
            self.set_word(address, value)
        for address, key in ((RANGE_MIN, "range_min"), (RANGE_MAX, "range_max"), (HOMING_OFFSET, "homing_offset")):
            self.set_word(address, calibration[key])

    def word(self, address: int) -> int:
        value = int.from_bytes(self.registers[address : address + 2], "little")
        sign = 1 << _SIGN_BITS.get(address, 16)
        return -(value & ~sign) if value & sign else value

    def set_word(self, address: int, value: int) -> None:
        sign = 1 << _SIGN_BITS[address] if value < 0 else 0
        self.registers[address : address + 2] = (abs(value) | sign).to_bytes(2, "little")

    @property
    def target(self) -> int:
        """The servo keeps to its own position limits."""
        return min(max(self.word(GOAL), self.word(RANGE_MIN)), self.word(RANGE_MAX))


class Bus:
    def __init__(self, calibration: Mapping[str, Mapping[str, int]]) -> None:
        self.servos = [Servo(calibration[joint]) for joint in JOINTS]
        self.faults = Faults()
        # Every write: an hour's worth at 30 Hz.
        self.log: deque[Write] = deque(maxlen=650_000)
        self.clock: Callable[[], float] = time.perf_counter
        self._unread = bytearray()
        self._heat_readings: Counter[int] = Counter()
        self._random = random.Random(0)

    def receive(self, data: bytes) -> Iterator[bytes]:
        """Take bytes from the host, in pieces of any size, and yield the replies."""
        self._unread += data
        for packet in self._packets():
            for reply in self._execute(packet[2], packet[4], packet[5:-1]):
                if self.faults.drop:
                    self.faults.drop -= 1
                    continue
                if self.faults.corrupt:
                    self.faults.corrupt -= 1
                    reply = reply[:-2] + bytes([reply[-2] ^ 0x55]) + reply[-1:]
                if self.faults.delay:
                    self.faults.delay -= 1
                    time.sleep(self.faults.delay_seconds)
                yield reply

    def _packets(self) -> Iterator[bytes]:
        unread = self._unread
        while len(unread) >= 4:
            if unread[:2] != _HEADER or unread[2] == 0xFF or unread[3] < 2:
                del unread[0]
                continue
            if len(unread) < unread[3] + 4:
                return
            packet = bytes(unread[: unread[3] + 4])
            valid = packet[-1] == _checksum(packet[2:-1])
            del unread[: len(packet) if valid else 1]
            if valid:
                yield packet

    def _execute(self, addressee: int, instruction: int, data: bytes) -> Iterator[bytes]:
        heard = {s.registers[ID]: s for s in self.servos if s.registers[ID] not in self.faults.mute}
        if instruction == SYNC_WRITE and len(data) > 2:
            for start in range(2, len(data), data[1] + 1):
                if data[start] in heard:
                    self._write(heard[data[start]], data[0], data[start + 1 : start + 1 + data[1]])
        elif instruction == SYNC_READ and len(data) > 2:
            yield from (self._reply(heard[n], data[0], data[1]) for n in data[2:] if n in heard)
        elif instruction == WRITE and addressee == _BROADCAST and data:
            for servo in heard.values():
                self._write(servo, data[0], data[1:])
        elif addressee in heard and instruction == READ and len(data) == 2:
            yield self._reply(heard[addressee], data[0], data[1])
        elif addressee in heard and instruction in (PING, WRITE):
            if instruction == WRITE and data:
                self._write(heard[addressee], data[0], data[1:])
            yield self._reply(heard[addressee], 0, 0)

    def _write(self, servo: Servo, start: int, values: bytes) -> None:
        written = [a for a in range(start, min(start + len(values), 256)) if a not in _READ_ONLY]
        for address in written:
            servo.registers[address] = values[address - start]
        for address in {start, TORQUE, GOAL}.intersection(written):
            value = servo.word(GOAL) if address == GOAL else servo.registers[address]
            self.log.append(Write(self.clock(), servo.registers[ID], address, value))
        if GOAL in written:  # as on the real servo, a goal switches the torque on
            servo.registers[TORQUE] = 1

    def _reply(self, servo: Servo, start: int, count: int) -> bytes:
        registers = servo.registers.copy()
        registers[ALARM] |= self.faults.alarms.get(registers[ID], 0)
        if start <= CELSIUS < start + count:
            self._heat_readings[registers[ID]] += 1
            if (self._heat_readings[registers[ID]] + 19 * registers[ID]) % self.faults.false_heat_every == 0:
                registers[CELSIUS] = max(registers[CELSIUS], self._random.randint(*self.faults.false_heat))
        data = registers[start : start + min(count, 250)]
        body = bytes([registers[ID], len(data) + 2, registers[ALARM]]) + data
        return _HEADER + body + bytes([_checksum(body)])


def _checksum(body: bytes) -> int:
    return ~sum(body) & 0xFF
