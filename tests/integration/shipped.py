"""For tests of the packaging: the Makefile's rules for it, and what the unit and the DaemonSet say."""
from __future__ import annotations

import fcntl
import functools
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import yaml

from lab import BINARY, ROOT

BUILD = os.path.relpath(BINARY.parent, ROOT)
UNIT = ROOT / "packaging/systemd/rbprof-bpf.service.in"
MANIFEST = ROOT / "packaging/kubernetes/daemonset.yaml"


def make(*arguments: object, folder: Path = ROOT) -> None:
    """In the checkout, the program under test is taken as built. The make that runs the tests has no say."""
    built = [f"BUILD={BUILD}", f"PROGRAM={BINARY}", f"--old-file={BINARY}"] if folder == ROOT else []
    env = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    done = subprocess.run(["make", *built, *map(str, arguments)], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@functools.cache
def static_program() -> Path:
    """The file of `make dist`, from the objects of the program under test. `make test` has made it already."""
    with (ROOT / "Makefile").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        make("dist")
    return BINARY.parent / "dist/rbprof-bpf"


def files_in(root: Path) -> set[str]:
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


def unit_capabilities() -> set[str]:
    """Without their CAP_, as Kubernetes names them."""
    [line] = re.findall(r"^CapabilityBoundingSet=(.*)", UNIT.read_text(), re.MULTILINE)
    return {name.removeprefix("CAP_") for name in line.split()}


def manifest(kind: str) -> Any:
    [found] = (document for document in yaml.safe_load_all(MANIFEST.read_text()) if document["kind"] == kind)
    return found
