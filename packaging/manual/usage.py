"""Reads what the program's --help says of its commands and their flags. A line of another shape is an error."""

import re
import subprocess
from dataclasses import dataclass

# A value's name is in capitals. A long one is followed by a single space.
_FLAG = re.compile(r"  (?:-(?P<letter>\w),|   ) --(?P<name>[\w-]+) (?P<value>[A-Z\[]\S*)? +(?P<help>\S.*)")
_CHOICES = re.compile(r"(?:[^:]*: )?(?P<list>[\w-]+(?:, [\w-]+)*,? or [\w-]+)(?: \(.*\))?")


@dataclass(frozen=True)
class Flag:
    letter: str | None
    name: str
    value: str | None
    help: str

    @property
    def forms(self) -> list[str]:
        return [*([f"-{self.letter}"] if self.letter else []), f"--{self.name}"]

    @property
    def choices(self) -> list[str]:
        """The words of a help text that is nothing but a list, as in "text or json (text)"."""
        listed = _CHOICES.fullmatch(self.help) if self.value else None
        return re.split(r",? or |, ", listed["list"]) if listed else []

    @property
    def takes_file(self) -> bool:
        return self.value in ("FILE", "PATH")

    @property
    def takes_folder(self) -> bool:
        return self.value in ("DIR", "FOLDER")


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    operands: str  # what follows the name in its usage line
    description: str
    flags: list[Flag]
    examples: list[str]

    @property
    def takes_files(self) -> bool:
        return re.search(r"\b(FILE|BASE|BASE_DIR)\b", self.operands) is not None


@dataclass(frozen=True)
class Program:
    version: str
    commands: list[Command]


def read(program: str) -> Program:
    """Run the program, and return what it says of itself."""
    listed = (line.split(maxsplit=1) for line in _section(_ask(program, "--help"), "Commands"))
    return Program(_ask(program, "--version").split()[-1], [_command(program, *entry) for entry in listed])


def _ask(program: str, *arguments: str) -> str:
    return subprocess.check_output([program, *arguments], encoding="utf-8")


def _section(text: str, title: str) -> list[str]:
    return text.split(f"\n{title}:\n")[1].split("\n\n")[0].splitlines()


def _flag(line: str) -> Flag:
    parts = _FLAG.fullmatch(line)
    if not parts:
        raise ValueError(f"this line of --help is not a flag: {line}")
    return Flag(**parts.groupdict())


def _command(program: str, name: str, summary: str) -> Command:
    text = _ask(program, name, "--help")
    usage, description = text.split("\n\nOptions:\n")[0].split("\n\n", 1)
    return Command(name, summary, usage.split(f" {name} ", 1)[1], description,
                   [_flag(line) for line in _section(text, "Options")],
                   [line.removeprefix("  ") for line in _section(text, "Examples")])
