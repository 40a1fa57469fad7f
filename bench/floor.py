"""The floor: an empty BPF program on the CPU-clock timer that rbprof-bpf samples with.

That timer belongs to a core and interrupts both twins alike, so comparing them cannot show it. So a loop keeps the
caches cold, as a large program does, and times each of its short steps. The timer is switched on and off in slices,
and its cost is in the steps that took long.
"""
import contextlib
import ctypes
import fcntl
import os
import statistics
import struct
import time
from collections.abc import Iterator

from . import meters, twins
from .targets import TARGET_CORE

_SLICE_NS = 200_000_000
_CHURNED_BYTES, _STEP_BYTES = 16 << 20, 16 << 10
_INTERRUPTED_NS = range(2_000, 200_000)  # beyond the usual step; longer is another task, or a stalled virtual CPU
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
def timer(program: int, rate_hz: int, core: int) -> Iterator[int]:
    """As cpu_clock_open() in src/loader/features.c opens it, but disabled. It closes the program."""
    attributes = struct.pack("IIQQ16xQ16x", _PERF_TYPE_SOFTWARE, _PERF_ATTR_SIZE_VER0, _PERF_COUNT_SW_CPU_CLOCK,
                             10**9 // rate_hz, _DISABLED | _EXCLUDE_IDLE)
    with contextlib.ExitStack() as held:
        held.callback(os.close, program)
        event = meters.system_call("perf_event_open", attributes, -1, core, -1, ctypes.c_ulong(0))
        held.callback(os.close, event)
        fcntl.ioctl(event, _IOC_SET_BPF, program)
        yield event


def _interrupted_share(memory: memoryview, event: int, switch: int) -> float:
    fcntl.ioctl(event, switch, 0)
    steps: list[int] = []
    block = bytes(_STEP_BYTES)
    began = last = time.monotonic_ns()
    while last < began + _SLICE_NS:
        offset = len(steps) * _STEP_BYTES % _CHURNED_BYTES
        memory[offset:offset + _STEP_BYTES] = block
        now = time.monotonic_ns()
        steps.append(now - last)
        last = now
    usual = statistics.median_low(steps)
    return sum(step - usual for step in steps if step - usual in _INTERRUPTED_NS) / (last - began)


def cost_of_a_hertz(rate_hz: int, seconds: float) -> tuple[float, float]:
    """The share of a busy core that each tick a second takes at that rate, and its standard error."""
    memory, cores = memoryview(bytearray(_CHURNED_BYTES)), os.sched_getaffinity(0)
    with timer(_load_empty_program(), rate_hz, TARGET_CORE) as event, contextlib.ExitStack() as pinned:
        pinned.callback(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, {TARGET_CORE})
        cycles = [[_interrupted_share(memory, event, switch)
                   for switch in (_IOC_DISABLE, IOC_ENABLE, IOC_ENABLE, _IOC_DISABLE)]
                  for _ in range(max(2, round(seconds * 1e9 / (4 * _SLICE_NS))))]
    return twins.mean_and_error([(sum(timed) - first - last) / 2 / rate_hz for first, *timed, last in cycles])
