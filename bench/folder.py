"""How long questions about one hour take, of an agent's folder that holds a day of 50 processes."""
import gzip
import os
import random
import subprocess
import time
from pathlib import Path
from statistics import median

from lab import BINARY, Lab
from support import sketch
from support.profiles import Profile, message_class

_SERVICES = 5
_PROCESSES = 50
_DAY = 1_700_006_400  # 2023-11-15T00:00Z
_HOUR = 14
_STACKS = 400  # of a period, which makes a day 1.7 GB; a folder keeps 1 GB by default
_VARIANTS = 20
_RUNS = 3
_TIME = ("--since", f"{_HOUR}:00", "--until", f"{_HOUR + 1}:00")
_QUESTIONS = {
    "report, an hour of one service": ("report", "--label", "service=app0", *_TIME),
    "report, an hour of all, by service": ("report", "--group-by", "service", *_TIME),
    "diff, two versions in that hour": ("diff", "--label", "service=app0", "--base", "version=1", "--new", "version=2",
                                        *_TIME),
}


def _bodies(lab: Lab) -> list[tuple[bytes, int]]:
    """Periods that draw their stacks from the same app, each with its number of strings."""
    chance = random.Random(1)
    stacks = [(frames, values, {"thread name": labels["thread name"], "trace endpoint": f"GET /{len(frames) % 30}"})
              for frames, values, labels in sketch.many_stacks(10 * _STACKS, 500)]
    messages = (Profile(sketch.write(lab.output, chance.sample(stacks, _STACKS))).message for _ in range(_VARIANTS))
    return [(gzip.compress(message.SerializeToString()), len(message.string_table)) for message in messages]


def write_day(lab: Lab) -> Path:
    """Messages laid end to end read as one. Periods over an hour from the question are links, to spare the disk."""
    bodies = _bodies(lab)
    root = lab.folder / "profiles"
    for process in range(_PROCESSES):
        folder = root / f"app{process % _SERVICES}"
        folder.mkdir(parents=True, exist_ok=True)
        for minute in range(24 * 60):
            start = _DAY + 60 * minute
            path = folder / time.strftime(f"%Y%m%dT%H%M%S.000Z-{process}-abcdef12-{minute}.pb.gz", time.gmtime(start))
            if minute == 0 or minute == 24 * 60 - 1 or abs(minute // 60 - _HOUR) <= 1:
                body, strings = bodies[(process + minute) % _VARIANTS]
                tags = [f"tag.service={folder.name}", f"tag.version={1 + minute // (60 * _HOUR + 30)}"]
                head = message_class()(time_nanos=start * 10**9, duration_nanos=60 * 10**9, string_table=tags,
                                       comment=[strings, strings + 1])
                path.write_bytes(body + gzip.compress(head.SerializeToString()))
                written = path
            else:
                os.link(written, path)
    return root


def _seconds(*command: object) -> float:
    began = time.monotonic()
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, env={"TZ": "UTC"}, check=True)
    return time.monotonic() - began


def figures(lab: Lab) -> list[tuple[str, str, str]]:
    """Each figure's name, value and goal."""
    root = write_day(lab)
    sizes = [path.stat().st_size for path in root.glob("*/*")]
    return [("folder", f"{len(sizes):,} files, {sum(sizes) / 1e9:.2f} GB", ""),
            *((name, f"{median(_seconds(BINARY, *words, root) for _ in range(_RUNS)):.2f} s", "≤ 2 s")
              for name, words in _QUESTIONS.items())]
