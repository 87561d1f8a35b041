"""The manual's examples work as written, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readmes_run_prints_what_it_shows(tool, tmp_path):
    shown = re.search(r"^\$ scripts/run (.*?)\n(.*?)^```", PAGES[0].read_text(), re.M | re.S)
    (tmp_path / "testdata").symlink_to(ROOT / "testdata")
    printed = tool(*shlex.split(shown[1]), cwd=tmp_path).stdout

    # The last digits of the error depend on the processor's vector units.
    def without_error(text):
        return re.sub(r"largest error (is )?\S+", "largest error", text)

    assert without_error(printed) == without_error(shown[2])


def test_the_rule_that_the_manual_shows_fires(tool, tmp_path):
    rules = re.search(r"^```\n(format 1.*?)^```", (ROOT / "docs/rules.md").read_text(), re.M | re.S)
    (tmp_path / "own.rules").write_text(rules[1])
    text = """<ir_version: 8, opset_import: ["" : 17]>
        square (float[N] x) => (float[N] y) <float two = {2}> { y = Pow(x, two) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "in.onnx")
    tool("in.onnx", "out.onnx", "--rules", "own.rules", cwd=tmp_path)
    assert [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node] == ["Mul"]


def test_the_recipes_run(binary, tmp_path):
    shutil.copy(ROOT / "testdata/tiny_fpn.onnx", tmp_path / "model.onnx")
    np.save(tmp_path / "photo.npy", np.ones([1, 3, 8, 8], np.float32))
    commands = re.findall(r"^    (onnx-rewrite .*)", (ROOT / "docs/recipes.md").read_text(), re.M)
    assert commands
    environment = os.environ | {"PATH": f"{binary.parent}:{os.environ['PATH']}"}
    for command in commands:
        status = subprocess.call(command, shell=True, cwd=tmp_path, env=environment)
        # The check has problems to report.
        assert status == command.startswith("onnx-rewrite check"), command


def test_the_list_of_passes_is_current(binary):
    script = [sys.executable, ROOT / "scripts/list_passes.py", binary]
    assert subprocess.check_output(script, text=True) == (ROOT / "docs/pass-list.md").read_text()


def test_every_function_of_the_rule_language_is_documented():
    sources = "".join(p.read_text() for p in (ROOT / "src/rewrite/rules").glob("*_functions.cpp"))
    names = set(re.findall(r'\{"([a-z_]+)", \d', sources)) - {"and", "or", "not"}
    manual = (ROOT / "docs/rules.md").read_text()
    assert names
    assert {name for name in names if f"`{name}(" not in manual} == set()


def anchors_in(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors_in(target)
