"""The floor: an empty BPF program on the CPU-clock timer that rbprof-bpf samples with.

That timer belongs to a core and interrupts both twins alike, so comparing them cannot show it. And at 99 Hz it costs
far less than the machine drifts. So it runs a hundred times as fast, is switched on and off in short slices, and the
work that it displaces is scaled down.
"""
import contextlib
import ctypes
import fcntl
import os
import struct
import time
from collections.abc import Iterator, Sequence

from . import meters, twins
from .targets import TARGET_CORE, Target

_RATE_HZ = 10_000
_SLICE_SECONDS = 0.1
_BPF_PROG_LOAD, _BPF_PROG_TYPE_PERF_EVENT = 5, 7
_RETURN_ZERO = struct.pack("<QQ", 0xb7, 0x95)  # r0 = 0; exit
_PERF_TYPE_SOFTWARE, _PERF_COUNT_SW_CPU_CLOCK, _PERF_ATTR_SIZE_VER0 = 1, 0, 64
_DISABLED, _EXCLUDE_IDLE = 1 << 0, 1 << 7
IOC_ENABLE, _IOC_DISABLE, _IOC_SET_BPF = 0x2400, 0x2401, 0x40042408


def _load_empty_program() -> int:
    code, licence = ctypes.create_string_buffer(_RETURN_ZERO), ctypes.create_string_buffer(b"GPL")
    attributes = struct.pack("IIQQ", _BPF_PROG_TYPE_PERF_EVENT, len(_RETURN_ZERO) // 8, ctypes.addressof(code),
                             ctypes.addressof(licence))
    return meters.system_call("bpf", _BPF_PROG_LOAD, attributes, len(attributes))


@contextlib.contextmanager
def timer(program: int, rate_hz: int) -> Iterator[int]:
    """As cpu_clock_open() in src/loader/features.c opens it, but disabled. It closes the program."""
    attributes = struct.pack("IIQQ16xQ16x", _PERF_TYPE_SOFTWARE, _PERF_ATTR_SIZE_VER0, _PERF_COUNT_SW_CPU_CLOCK,
                             10**9 // rate_hz, _DISABLED | _EXCLUDE_IDLE)
    with contextlib.ExitStack() as held:
        held.callback(os.close, program)
        event = meters.system_call("perf_event_open", attributes, -1, TARGET_CORE, -1, ctypes.c_ulong(0))
        held.callback(os.close, event)
        fcntl.ioctl(event, _IOC_SET_BPF, program)
        yield event


def _pace(targets: Sequence[Target], event: int, switch: int) -> float:
    """Units of work a second, in one slice."""
    fcntl.ioctl(event, switch, 0)
    began, before = time.monotonic(), sum(target.work_done() for target in targets)
    time.sleep(_SLICE_SECONDS)
    return (sum(target.work_done() for target in targets) - before) / (time.monotonic() - began)


def cost_of_a_hertz(targets: Sequence[Target], seconds: float) -> tuple[float, float]:
    """The share of a busy core that each tick a second takes, and its standard error."""
    with timer(_load_empty_program(), _RATE_HZ) as event:
        cycles = [[_pace(targets, event, switch) for switch in (_IOC_DISABLE, IOC_ENABLE, IOC_ENABLE, _IOC_DISABLE)]
                  for _ in range(max(2, round(seconds / (4 * _SLICE_SECONDS))))]
    undisturbed = sum(first + last for first, _, _, last in cycles) / len(cycles)
    return twins.mean_and_error([(first + last - sum(timed)) / undisturbed / _RATE_HZ
                                 for first, *timed, last in cycles])
