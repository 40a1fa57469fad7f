"""Rubies that are built in other ways than the usual: from source, embedded in a program, or under another version."""
import os
import re
import shutil
import subprocess
from pathlib import Path

from guest import cache, debian, host


def built(name: str, suite: str, package: str, options: list[str], products: dict[str, str]) -> Path:
    """A folder with some of make's targets from a source package of Debian's, each under the name given for it."""
    def build(folder: Path) -> None:
        tree = folder / "tree"
        shutil.copytree(debian.source(suite, package), tree, symlinks=True)
        for script in ("config.guess", "config.sub"):
            (tree / "tool" / script).unlink(missing_ok=True)
            shutil.copy(f"/usr/share/misc/{script}", tree / "tool")
        host.output("autoconf", cwd=tree)
        host.output("sh", "configure", "--disable-install-doc", *options, cwd=tree)
        host.output("make", f"-j{len(os.sched_getaffinity(0))}", *products, cwd=tree, env={"MAKEFLAGS": ""})
        for target, product in products.items():
            shutil.copy(tree / target, folder / product)
        shutil.rmtree(tree)

    return cache.entry(f"built-{name}", build)


def from_source() -> Path:
    """Debian 12's Ruby 3.1.2, static and with Ruby's default DWARF. It is miniruby: the whole VM, and no library.

    libruby-static.a lies beside it, since Debian's packages leave that out.
    """
    products = {"miniruby": "ruby", "libruby-static.a": "libruby-static.a"}
    return built("ruby3.1", "bookworm", "ruby3.1", ["optflags=-O1"], products) / "ruby"


def with_musl() -> Path:
    """Debian 13's Ruby 3.3 as Alpine has it: at -O2, with libruby.so, which lies beside it, and musl. It has DWARF."""
    options = ["CC=musl-gcc", "optflags=-O2", "--enable-shared", "--with-soname=ruby", "--disable-yjit"]
    products = {"ruby": "ruby", "libruby.so.3.3.8": "libruby.so.3.3"}
    return built("ruby3.3-musl", "trixie", "ruby3.3", options, products) / "ruby"


def with_lto() -> Path:
    """Debian 13's Ruby 3.3 as a miniruby, at -O3 and with link-time optimisation. It has DWARF."""
    options = ["optflags=-O3 -flto", "--disable-yjit"]
    return built("ruby3.3-lto", "trixie", "ruby3.3", options, {"miniruby": "ruby"}) / "ruby"


def relabel(source: Path, copy: Path, release: str, new_release: str) -> Path:
    """Copies a binary, and makes it claim to be another release."""
    assert len(release) == len(new_release)
    pattern = rb"(?<=ruby )%s|%s(?=\0)" % ((re.escape(release).encode(),) * 2)
    content, count = re.subn(pattern, new_release.encode(), source.read_bytes())
    assert count > 0, f"{source} does not hold {release}"
    copy.write_bytes(content)
    copy.chmod(0o755)
    return copy


def debug_file_of(binary: Path, folder: Path) -> Path:
    """Its place by build id, in a folder that stands for /usr/lib/debug. The folders above it are made."""
    build_id = host.output("readelf", "--notes", binary).partition("Build ID: ")[2].split()[0]
    path = folder / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    path.parent.mkdir(parents=True)
    return path


def ruby_config(ruby: list[str], expression: str) -> str:
    """Expands a string such as "$(rubyhdrdir)" as that Ruby's RbConfig does."""
    return subprocess.check_output([*ruby, "-e", "print RbConfig.expand(ARGV[0].dup)", "--", expression],
                                   text=True)
