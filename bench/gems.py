"""The gems that the comparison of profilers needs, installed into the cache on first use."""
from pathlib import Path

from support import packages, rubies

VERSIONS = {"stackprof": "0.2.28", "vernier": "1.12.0", "datadog": "2.47.0"}
_RAILS = ("railties:8.0.5", "activerecord:8.0.5", "sqlite3:2.10.2", "puma:6.6.1")


def profiler(release: str, name: str) -> Path:
    """For GEM_PATH: a profiler's gem, built for a Ruby."""
    if release == rubies.SYSTEM:
        return packages.gem_folder(name, VERSIONS[name])
    return packages.conda_gems(release, f"{name}-{VERSIONS[name]}", f"{name}:{VERSIONS[name]}")


def rails(release: str) -> list[Path]:
    """For GEM_PATH: Rails, Puma and SQLite. The system's Ruby has Debian's."""
    return [] if release == rubies.SYSTEM else [packages.conda_gems(release, _RAILS[0].replace(":", "-"), *_RAILS)]
