"""The Rubies to test with: the system's, and conda-forge's, which are installed into a cache on first use."""
from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

CACHE = Path(os.environ.get("RBPROF_CACHE", Path.home() / ".cache/rbprof-bpf"))
SYSTEM = "system"
CONDA = ("2.5.7", "2.6.6", "2.7.2", "3.1.2", "3.2.2", "3.3.6", "3.4.8", "4.0.2", "4.0.6")
NEWEST = CONDA[-1]
STAND_IN = os.environ.get("RBPROF_RUBY")  # an installed `ruby`, which then runs wherever a test names the newest
EVERY = (SYSTEM, *CONDA)
JITS = ("3.1.2 --yjit", "3.3.6 --yjit", "3.4.8 --yjit", "4.0.6 --yjit", "4.0.6 --zjit")


class Missing(Exception):
    """Something that a test needs cannot be had here; the message says why."""


def conda_program(folder: str, package: str, program: str) -> Path:
    prefix = CACHE / "rubies" / folder
    path = prefix / "bin" / program
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(prefix.parent / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            if not shutil.which("micromamba"):
                raise Missing(f"{package} comes from conda-forge, and micromamba is not installed")
            subprocess.run(["micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", package], check=True)
    return path


def command(variant: str) -> list[str]:
    """How to run a variant: a Ruby's name, then any flags for it."""
    name, *flags = variant.split()
    if STAND_IN and name == NEWEST:
        return [STAND_IN, *flags]
    return ["/usr/bin/ruby" if name == SYSTEM else str(conda_program(name, f"ruby={name}", "ruby")), *flags]


def eager(variant: str) -> str:
    """The same variant, with its JIT, if it has one, compiling methods that are hardly ever called."""
    return f"{variant} {variant.split()[-1]}-call-threshold=1" if variant.endswith("jit") else variant
