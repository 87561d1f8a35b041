"""Rewrite what is generated from the table of options and from the built program.

    python scripts/generate.py build/bin/onnx-rewrite

A generated part lies between two comments in its file. With --check nothing is written, and the
exit status is 1 if a file is out of date.
"""

import argparse
import ast
import re
import subprocess
import sys
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TEXT = r'"(?:[^"\\]|\\.)*"'
ROW = re.compile(
    rf"^OPTION\(([^,]+), (\w+),\s+({TEXT}),\s+({TEXT}),\s+([\w |]+),\s+({TEXT})\)", re.MULTILINE
)
PART = re.compile(
    r"(Generated from [\w. -]+: ([\w -]+?)(?: -->)?\n)(.*?)(^[^\n]*End of what is generated)",
    re.DOTALL | re.MULTILINE,
)
STRINGS = "std::vector<std::string>"
PATHS = "std::vector<std::filesystem::path>"
# By an option's type: its Python annotation with the default, and its type in the public header.
TYPES = {
    "bool": ("bool = False", "bool"),
    "std::string": ("StrPath | None = None", "std::string"),
    "Strings": ("Sequence[str] = ()", STRINGS),
    "Paths": ("Sequence[StrPath] = ()", PATHS),
    "std::optional<int>": ("int | None = None", "std::optional<int>"),
    "ByteCount": ("int | None = None", "std::optional<std::int64_t>"),
    "ThreadCount": ("int | None = None", "int"),
    "uint64_t": ("int = 0", "std::uint64_t"),
    "std::optional<double>": ("float | None = None", "std::optional<double>"),
    "NamedShapes": ("Shapes | None = None", f"std::map<std::string, {STRINGS}>"),
    "NamedStaticShapes": (
        "Sizes | None = None",
        "std::map<std::string, std::vector<std::int64_t>>",
    ),
    "NamedSizes": ("Mapping[str, int] | None = None", "std::map<std::string, std::int64_t>"),
    "NamedRanges": ("Ranges | None = None", "std::map<std::string, std::pair<double, double>>"),
    "NamedData": ("TestInputs | None = None", "std::map<std::string, std::filesystem::path>"),
    "NamedTexts": ("Mapping[str, str] | None = None", "std::map<std::string, std::string>"),
    "NamedNumbers": ("Numbers | None = None", "std::map<std::string, std::vector<double>>"),
    "NamedValues": ("TestInputs | None = None", "std::map<std::string, std::string>"),
    "Samples": ("Sample | Sequence[Sample] | None = None", PATHS),
}
# The header's `rules` held texts before it could name files.
CPP_NAMES = {"rule_texts": "rules", "rules": "rule_files", "feeds": "input_files"}
PASS_SECTIONS = {
    "repair": "Repairs",
    "pass": "Passes",
    "rule": "Rules",
    "lowering": "Lowerings, which run only where a target refuses a node",
}


@dataclass(frozen=True)
class Option:
    type: str
    name: str
    flag: str
    syntax: str
    where: frozenset[str]
    help: str

    @property
    def commands(self) -> list[str]:
        return [
            c
            for c in ("rewrite", "merge", "check", "diff", "inspect", "run", "debug")
            if f"k{c.title()}" in self.where
        ]

    @property
    def cpp_name(self) -> str:
        return CPP_NAMES.get(self.name, self.name)

    @property
    def in_python(self) -> bool:
        return bool(self.flag) and not self.where & {"kShellOnly", "kNotInPython"}

    def python_parameter(self) -> str:
        if self.type in TYPES:
            return f"{self.name}: {TYPES[self.type][0]}"
        words = [f'"{word}"' for word in re.findall(r"\w+", self.syntax)]
        default = " | None = None" if self.type.startswith("std::optional") else f" = {words[0]}"
        return f"{self.name}: Literal[{', '.join(words)}]{default}"

    def cpp_field(self) -> str:
        kind = TYPES[self.type][1] if self.type in TYPES else "std::string"
        words = "" if self.type in TYPES else f" ({self.syntax.strip('[=]')})"
        comment = textwrap.fill(
            f"{', '.join(self.commands)}: {self.help}{words}.",
            100,
            initial_indent="  /// ",
            subsequent_indent="  /// ",
        )
        return f"{comment}\n  {kind} {self.cpp_name} = {{}};\n"

    def table_row(self) -> str:
        flags = self.flag.split(",")
        value = self.syntax if self.syntax.startswith("[") else f" {self.syntax}".rstrip()
        spelled = ", ".join(f"`{flag}{value}`" for flag in reversed(flags)).replace("|", r"\|")
        return f"| {spelled} | {self.help} |\n"


def read_options() -> list[Option]:
    table = (ROOT / "src/options/options.def").read_text(encoding="utf-8")
    rows = ROW.findall(table)
    if len(rows) != table.count("\nOPTION("):
        sys.exit("options.def has a row that this script cannot read")
    text = ast.literal_eval
    return [
        Option(kind, name, text(flag), text(syntax), frozenset(where.split(" | ")), text(about))
        for kind, name, flag, syntax, where, about in rows
    ]


OPTIONS = read_options()
IN_LIBRARY = [option for option in OPTIONS if "kShellOnly" not in option.where]


def python_part(command: str, _old: str) -> str:
    wanted = [option for option in OPTIONS if command in option.commands and option.in_python]
    return "".join(f"    {option.python_parameter()},\n" for option in wanted)


def header_part(name: str, old: str) -> str:
    if name == "request":
        # The library knows `rules` and `rule_files` by the header's names.
        keys = {o: o.cpp_name if o.name.startswith("rule") else o.name for o in IN_LIBRARY}
        return "".join(
            f'  add(fields, "{key}", options.{o.cpp_name});\n' for o, key in keys.items()
        )
    # Fields keep their order, on which users' initializers rely. New ones go last.
    known = re.findall(r"(\w+) = .*;", old)
    order = {name: index for index, name in enumerate(known)}
    ordered = sorted(IN_LIBRARY, key=lambda option: order.get(option.cpp_name, len(known)))
    return "".join(option.cpp_field() for option in ordered)


def flags_part(command: str, _old: str) -> str:
    rows = [option.table_row() for option in OPTIONS if command in option.commands and option.flag]
    return "\n| Flag | What it does |\n|---|---|\n" + "".join(rows) + "\n"


def passes_part(program: Path) -> str:
    listing = subprocess.check_output([program, "--list-passes"], text=True)
    rows = sorted(line.split(maxsplit=2) for line in listing.splitlines())
    text = ""
    for section, title in PASS_SECTIONS.items():
        text += f"\n## {title}\n\n| Name | What it does |\n|---|---|\n"
        for name, kind, description in rows:
            escaped = description.replace("|", r"\|").replace("*", r"\*")
            text += f"| `{name}` | {escaped} |\n" if kind == section else ""
    return text + "\n"


def operators_part(program: Path) -> str:
    return "\n" + subprocess.check_output([program, "run", "--list-operators"], text=True) + "\n"


def regenerated(text: str, write: Callable[[str, str], str]) -> str:
    return PART.sub(lambda part: part[1] + write(part[2], part[3]) + part[4], text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", type=Path, nargs="?", help="without it, only the options")
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_args()
    writers: dict[str, Callable[[str, str], str]] = {
        "python/onnx_rewrite/_api.py": python_part,
        "library/onnx_rewrite.h": header_part,
        "docs/reference/commands.md": flags_part,
    }
    if program := arguments.program:
        writers["docs/reference/pass-list.md"] = lambda _name, _old: passes_part(program)
        writers["docs/reference/operators.md"] = lambda _name, _old: operators_part(program)

    stale = []
    for name, write in writers.items():
        old = (ROOT / name).read_text(encoding="utf-8")
        if (new := regenerated(old, write)) != old:
            stale.append(name)
            print(f"{name} is out of date" if arguments.check else f"wrote {name}")
            if not arguments.check:
                (ROOT / name).write_text(new, encoding="utf-8")
    return int(arguments.check and bool(stale))


if __name__ == "__main__":
    sys.exit(main())
