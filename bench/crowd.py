"""`record` on hundreds of small processes that stay."""
import contextlib
import signal
import time
from pathlib import Path

from lab import BINARY, PATIENCE, Lab, wait_for
from stage import is_waiting

from . import meters, targets

_PROCESSES = (50, 500)
_SETTLING_SECONDS = 5
_METERED_SECONDS = 10


def _figure(lab: Lab, processes: int, collect: str) -> str:
    crowd = lab.spawn(["env", "GAP=10", "LIFE=1e9", *targets.command("crowd.rb", processes)])
    children = f"/proc/{crowd.pid}/task/{crowd.pid}/children"
    wait_for("the crowd", lambda: len(Path(children).read_text().split()) == processes - 1)
    profiler = lab.spawn([*targets.ON_OTHER_CORE, BINARY, "record", "--quiet", "--collect", collect, "-o", lab.output,
                          "-p", crowd.pid])
    wait_for("the recording to begin", lambda: is_waiting(profiler.pid))
    time.sleep(_SETTLING_SECONDS)
    cpu = meters.CpuMeter(profiler.pid)
    before = cpu.seconds()
    time.sleep(_METERED_SECONDS)
    own = (cpu.seconds() - before) / _METERED_SECONDS
    stopped = time.monotonic()
    profiler.send_signal(signal.SIGINT)
    profiler.wait(PATIENCE)
    return f"{own:.2%} of a core, and {time.monotonic() - stopped:.1f} s to stop"


def figures(lab: Lab) -> list[tuple[str, str]]:
    rows = []
    for processes in _PROCESSES:
        for collect in ("cpu,wall", "all"):
            with contextlib.closing(Lab(lab.folder)) as own:
                rows.append((f"profiler's CPU, {processes} processes, `{collect}`", _figure(own, processes, collect)))
    return rows
