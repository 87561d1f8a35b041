"""Each folder includes only the layers below it. The linker alone would miss header-only uses."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
# From the bottom up. Folders of one layer don't include each other.
LAYERS = [
    ["ir"],
    ["io"],
    ["schema"],
    ["ops"],
    ["eval"],
    ["shape"],
    ["rewrite", "verify", "diff"],
    ["target"],
    ["passes"],
    ["report"],
    ["api"],
    ["apps"],
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
PRIVATE_HEADER = "io/proto.h"
FOLDERS = [
    *sorted(path for path in (ROOT / "src").iterdir() if path.is_dir()),
    *(ROOT / name for name in ("passes", "apps") if (ROOT / name).is_dir()),
]
each_folder = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def includes_in(folder):
    for path in sorted([*folder.rglob("*.h"), *folder.rglob("*.cpp")]):
        for header in re.findall(r'^#include [<"](.+?)[>"]', path.read_text(), re.MULTILINE):
            yield path.relative_to(ROOT), header


@each_folder
def test_includes_point_down(folder):
    level = LEVELS[folder.name]
    forbidden = {name for name in LEVELS if LEVELS[name] >= level} - {folder.name}
    upward = [entry for entry in includes_in(folder) if entry[1].split("/")[0] in forbidden]
    assert upward == []


@each_folder
def test_protobuf_stays_in_the_sources_of_io_and_schema(folder):
    def may_include(path):
        is_private = path.suffix == ".cpp" or path == Path("src", PRIVATE_HEADER)
        return folder.name in ("io", "schema") and is_private

    leaks = [
        (path, header)
        for path, header in includes_in(folder)
        if header.startswith(("onnx/", "google/", PRIVATE_HEADER)) and not may_include(path)
    ]
    assert leaks == []
