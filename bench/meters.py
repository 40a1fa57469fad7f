"""What the kernel knows of a process's costs, so that no figure rests on a profiler's word."""
import ctypes
import os
import platform
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SYSTEM_CALLS = {"bpf": {"x86_64": 321, "aarch64": 280}, "perf_event_open": {"x86_64": 298, "aarch64": 241}}
_BPF_ENABLE_STATS = 32
_libc = ctypes.CDLL(None, use_errno=True)


def system_call(name: str, *arguments: object) -> int:
    result: int = _libc.syscall(_SYSTEM_CALLS[name][platform.machine()], *arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


@contextmanager
def bpf_accounting() -> Iterator[None]:
    """Have the kernel time BPF programs."""
    run_time = ctypes.c_uint32(0)
    descriptor = system_call("bpf", _BPF_ENABLE_STATS, ctypes.byref(run_time), ctypes.sizeof(run_time))
    try:
        yield
    finally:
        os.close(descriptor)


def _bpf_total(pid: int, identity: str, figure: str) -> int:
    """Of the programs or maps that a process holds, each counted once."""
    found = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            facts = dict(re.findall(r"^(\w+):\s+(\d+)$", path.read_text(), re.MULTILINE))
        except FileNotFoundError:
            continue  # Closed meanwhile.
        if identity in facts and figure in facts:
            found[facts[identity]] = int(facts[figure])
    return sum(found.values())


def bpf_seconds(pid: int) -> float:
    """The run time of all the programs that a process holds."""
    return _bpf_total(pid, "prog_id", "run_time_ns") / 1e9


def bpf_map_bytes(pid: int) -> int:
    return _bpf_total(pid, "map_id", "memlock")


def cpu_seconds(pid: int) -> float:
    """The CPU time of all of a process's threads, past and present."""
    clock = ctypes.c_int()
    if error := _libc.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, f"process {pid} has no CPU clock")
    return time.clock_gettime(clock.value)


class CpuMeter:
    """The CPU time of a profiler and its descendants, such as parsers. One that has ended keeps its last reading."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._descendants: dict[int, float] = {}

    def seconds(self) -> float:
        self._read_children(self._pid)
        return cpu_seconds(self._pid) + sum(self._descendants.values())

    def _read_children(self, pid: int) -> None:
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):  # It has ended meanwhile.
                for child in map(int, children.read_text().split()):
                    self._descendants[child] = cpu_seconds(child)
                    self._read_children(child)


def _status_bytes(pid: int, key: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{key}:")[2].split()[0]) * 1024


def rss_bytes(pid: int) -> int:
    return _status_bytes(pid, "VmRSS")


def peak_rss_bytes(pid: int) -> int:
    return _status_bytes(pid, "VmHWM")


def is_asleep(pid: int) -> bool:
    """Of its main thread."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "S"


def cpu_model() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()
