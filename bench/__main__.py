"""Measure what profiling costs, and print it as Markdown: one table for `peers`, and one for the rest."""
import argparse
import contextlib
import math
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from lab import Lab

from . import meters, peers
from .scenarios import SCENARIOS
from .twins import Effort

_PEERS = "peers"
_NAMES = (*SCENARIOS, _PEERS)


def _list_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(choices):
            raise argparse.ArgumentTypeError(f"no {', '.join(sorted(unknown))}: choose from {', '.join(choices)}")
        return list(dict.fromkeys(text.split(",")))
    return parse


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"of {', '.join(_NAMES)}; default: all")
    parser.add_argument("--rounds", type=int, default=8, help="of a comparison of twins; default: %(default)s")
    parser.add_argument("--seconds", type=float, default=2, help="of each turn in a round; default: %(default)s")
    parser.add_argument("--trials", type=int, default=20,
                        help="of each change that the gate must catch; unchanged code gets five times as many; "
                             "default: %(default)s")
    group = parser.add_argument_group(_PEERS)
    group.add_argument("--minutes", type=float, default=14,
                       help="to spend at most, though each workload gets two rounds; default: %(default)s")
    for option, choices in (("--workloads", peers.WORKLOADS), ("--profilers", peers.PROFILERS)):
        group.add_argument(option, type=_list_of(choices), default=list(choices), metavar="LIST",
                           help=f"of {','.join(choices)}; default: all")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(_NAMES):
        parser.error(f"no scenario {', '.join(sorted(unknown))}: choose from {', '.join(_NAMES)}")
    if options.rounds < 2 or options.seconds <= 0:
        parser.error("a standard error takes at least 2 rounds, of more than 0 seconds")
    if options.trials < 1:
        parser.error("--trials must be at least 1")
    if not 0 < options.minutes < math.inf:
        parser.error("--minutes must be more than 0")
    if os.geteuid() != 0:
        parser.error("loading BPF programs needs root")
    return options


@contextlib.contextmanager
def _lab_for(name: str) -> Iterator[Lab]:
    print(f"measuring {name}", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="rbprof-bench-") as folder, contextlib.closing(Lab(Path(folder))) as lab:
        yield lab


def _print_table(lines: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines)]
    for cells in (lines[0], ["-" * width for width in widths], *lines[1:]):
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(cells, widths)) + " |")


def _print_scenarios(names: Sequence[str], effort: Effort) -> None:
    rows = []
    for name in names:
        with _lab_for(name) as lab:
            rows += [(name, *row) for row in SCENARIOS[name](lab, effort)]
    print()
    _print_table([("scenario", "figure", "rbprof-bpf", "goal", "rbspy"), *rows])


def _print_peers(choice: peers.Choice) -> None:
    with _lab_for(_PEERS) as lab:
        table = peers.table(lab, choice)
    print()
    _print_table(table)
    print("", *peers.notes(choice), sep="\n")


def main() -> None:
    """Run the command."""
    options = _parse_arguments()
    names = options.scenarios or _NAMES
    machine = f"Linux {platform.release()}, {os.cpu_count()} cores of {meters.cpu_model()}"
    print(f"{machine}; load average {os.getloadavg()[0]:.1f} at the start", flush=True)
    with meters.bpf_accounting():
        if others := [name for name in names if name != _PEERS]:
            _print_scenarios(others, Effort(options.rounds, options.seconds, options.trials))
        if _PEERS in names:
            _print_peers(peers.Choice(options.workloads, options.profilers, options.minutes))


if __name__ == "__main__":
    main()
