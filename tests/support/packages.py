"""Other projects' clients and schemas, which are installed into the cache on first use."""
from __future__ import annotations

import fcntl
import os
import platform
import shutil
import subprocess
from pathlib import Path

from support import rubies
from support.rubies import CACHE, Missing


def installed(folder: Path, command: list[str | Path]) -> Path:
    folder.parent.mkdir(parents=True, exist_ok=True)
    done = folder / ".installed"
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            if not shutil.which(command[0]):
                raise Missing(f"{folder.name} needs {command[0]}, which is not installed")
            shutil.rmtree(folder, ignore_errors=True)
            subprocess.run(command, check=True)
            done.touch()
    return folder


def gem_folder(name: str, version: str) -> Path:
    """For GEM_PATH: a gem and those that it needs, built for the system's Ruby."""
    folder = CACHE / "packages" / f"{name}-{version}"
    return installed(folder, ["/usr/bin/gem", "install", "--no-document", "--install-dir", folder, f"{name}:{version}"])


def _conda_compilers() -> Path:
    """conda-forge's Ruby builds extensions with compilers of its own naming. These are the system's, so named."""
    folder = CACHE / "packages" / "conda-compilers"
    folder.mkdir(parents=True, exist_ok=True)
    for tool in ("cc", "c++", "ar"):
        link, program = folder / f"{platform.machine()}-conda-linux-gnu-{tool}", shutil.which(tool)
        if not program:
            raise Missing(f"building gems needs {tool}, which is not installed")
        if not link.is_symlink():
            link.symlink_to(program)
    return folder


def conda_gems(release: str, name: str, *gems: str) -> Path:
    """For GEM_PATH: gems and those that they need, built for one of conda-forge's Rubies."""
    ruby = Path(rubies.command(release)[0])
    folder = CACHE / "packages" / f"{name}-for-ruby-{release}"
    return installed(folder, ["env", f"PATH={_conda_compilers()}:{os.environ['PATH']}", ruby, ruby.with_name("gem"),
                              "install", "--no-document", "--install-dir", folder, *gems])


def conda_folder(name: str, version: str) -> Path:
    """The files of one package, without those that it depends on."""
    folder = CACHE / "packages" / f"{name}-{version}"
    return installed(folder, ["micromamba", "create", "-q", "-y", "--no-deps", "-p", folder, "-c", "conda-forge",
                              f"{name}={version}"])
