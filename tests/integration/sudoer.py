"""A host with a user who may use sudo.

Tests load this as a plugin beside `stage`, for its fixtures, after importing it: PYTEST_DONT_REWRITE.
"""
import os
from pathlib import Path

import pytest

from lab import Lab
from stage import Sandbox

UID, GID, EXTRA_GID = 54321, 54322, 54323


@pytest.fixture  # type: ignore[misc]
def with_ada(lab: Lab, sandbox: Sandbox) -> list[str]:
    """The prefix for a host that has a user ada, who may use sudo."""
    additions = {"passwd": f"ada:*:{UID}:{GID}::/home/ada:/bin/sh\n",
                 "group": f"ada:x:{GID}:\nanalysts:x:{EXTRA_GID}:ada\n"}
    for name, lines in additions.items():
        (lab.folder / name).write_text(Path("/etc", name).read_text() + lines)
    (lab.folder / "sudoers").write_text("Defaults !syslog, !pam_session, !pam_acct_mgmt, secure_path=/usr/bin:/bin\n"
                                        "ada ALL=(ALL) NOPASSWD:SETENV: ALL\n")
    sandbox.shell("chmod 440 sudoers; echo localhost > /proc/sys/kernel/hostname; mount -t tmpfs tmpfs /run;"
                  "for name in passwd group sudoers; do mount --bind $name /etc/$name; done")
    os.chown(lab.folder, UID, GID)
    lab.folder.chmod(0o755)
    return sandbox.prefix


@pytest.fixture  # type: ignore[misc]
def sudo(with_ada: list[str]) -> list[str]:
    return [*with_ada, "setpriv", "--reuid=ada", "--regid=ada", "--init-groups", "sudo"]
