"""What the `heap` command takes to read a whole heap, beside ObjectSpace.dump_all."""
import os
import subprocess
import time
from pathlib import Path

from lab import BINARY, Lab
from support import rubies
from support.profiles import Profile

_WORKLOAD = Path(__file__).parent / "workloads/holders.rb"
_RUBY = "3.4.8"
_MILLIONS = (1, 10)
_READS = 3


def _read(lab: Lab, pid: int) -> tuple[float, int]:
    """Seconds, and the peak RSS in bytes."""
    start = time.monotonic()
    child = lab.spawn([BINARY, "heap", "-p", pid, "-o", lab.output], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, "the heap could not be read"
    return time.monotonic() - start, usage.ru_maxrss * 1024


def figures(lab: Lab) -> list[tuple[str, str, str]]:
    """Each figure's name, its median, and its goal."""
    rows = []
    for millions in _MILLIONS:
        target = lab.start([*rubies.command(_RUBY), _WORKLOAD, millions])
        seconds, peak = sorted(_read(lab, target.pid) for _ in range(_READS))[_READS // 2]
        target.kill()
        objects, dump = Profile(lab.output).total("heap-objects"), lab.truth()["dump_seconds"]
        largest = millions == _MILLIONS[-1]
        rows += [(f"time to read {millions} million objects", f"{seconds:.2f} s", ""),
                 (f"that, as a share of dump_all's {dump:.2f} s", f"{seconds / dump:.0%}", "50%" if largest else ""),
                 ("peak RSS for each of those objects", f"{peak / objects:.0f} bytes", "40 bytes" if largest else "")]
    return rows
