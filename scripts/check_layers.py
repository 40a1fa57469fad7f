"""Checks the order of the layers in src/ and bpf/, which docs/architecture.md explains. Run it from the root."""
import graphlib
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

# From the top. A folder may include from its own subfolders, and from the lines below its own.
LAYERS = (
    "src/cli",
    "src/agent",
    "src/record",
    "src/profilers",
    "src/sample",
    "src/native src/export src/diff src/holders",
    "src/ruby src/format src/loader",
    "src/profile src/binary",
    "src/proc",
    "src/sandbox src/options",
    "src/util",
    "bpf/cpu bpf/wall bpf/gc bpf/alloc bpf/heap bpf/rss bpf/crash",
    "bpf/core",
    "bpf/walk",
    "include/shared",
)
RANKS = {folder: rank for rank, line in enumerate(LAYERS) for folder in line.split()}
MOST_FILES = 17

Includes = list[tuple[Path, Path]]


def layer_of(path: Path) -> str:
    return "/".join(path.parts[:2])


def includes_of(source: Path) -> Iterator[Path]:
    for name in re.findall(r'^#include "(.+)"', source.read_text(), re.MULTILINE):
        candidates = (Path(root, name) for root in (str(source.parent), "src", "bpf", "include"))
        if header := next(filter(Path.exists, candidates), None):
            yield header


def layer_faults(includes: Includes) -> Iterator[str]:
    for source, header in includes:
        own, other = layer_of(source), layer_of(header)
        if own != other and RANKS[other] <= RANKS[own]:
            yield f"{source}: includes {header}, which is not in a lower layer"
        if own == other == "src/profilers" and header.parent not in (source.parent, Path(own)):
            yield f"{source}: includes {header}, which is another profiler's"


def circles(includes: Includes, unit: Callable[[Path], Path]) -> Iterator[str]:
    uses = defaultdict(set)
    for source, header in includes:
        if unit(source) != unit(header):
            uses[unit(source)].add(unit(header))
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield "a circle of includes: " + " -> ".join(map(str, reversed(error.args[1])))


def faults() -> Iterator[str]:
    sources = sorted(path for root in ("src", "bpf", "include") for path in Path(root).rglob("*.[ch]"))
    if unknown := {layer_of(source) for source in sources} - RANKS.keys():
        yield f"{', '.join(sorted(unknown))}: in no layer of {__file__}"
        return
    includes = [(source, header) for source in sources for header in includes_of(source)]
    yield from layer_faults(includes)
    yield from circles(includes, lambda path: path.with_suffix(""))
    yield from circles(includes, lambda path: path.parent)
    for source in sources:
        uses_libbpf = re.search(r'^#include [<"](bpf/|programs\.skel)', source.read_text(), re.MULTILINE)
        if uses_libbpf and source.parts[0] == "src" and layer_of(source) != "src/loader":
            yield f"{source}: uses libbpf, which only src/loader may"
    for folder, count in Counter(source.parent for source in sources).items():
        if count > MOST_FILES:
            yield f"{folder}: has {count} files, and may have {MOST_FILES}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
