"""The manual's examples work as written, its tables are current, and its links lead somewhere."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
README = ROOT / "README.md"
PAGES = sorted(DOCS.rglob("*.md"))
each_page = pytest.mark.parametrize(
    "page", [README, *PAGES], ids=lambda page: str(page.relative_to(ROOT))
)


def blocks_in(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.M | re.S)


def commands_in(transcript):
    """Each command of a console block, with what it is shown to print."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", transcript, re.M)


def without_errors(text):
    """The last digits of an error depend on the processor's vector units."""
    text = re.sub(r"largest error (is )?\S+", "largest error", text)
    return re.sub(r"\S+ instead of \S+", "A instead of B", text)


@pytest.fixture
def shell(binary, tmp_path):
    """shell(command, status=0) runs it in an empty folder, and gives all that it prints."""
    environment = os.environ | {"PATH": f"{binary.parent}:{os.environ['PATH']}"}

    def run(command, status=0):
        process = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert process.returncode == status, f"{command}\n{process.stdout}"
        return process.stdout

    return run


def test_the_readmes_run_prints_what_it_shows(shell, tmp_path):
    (tmp_path / "testdata").symlink_to(ROOT / "testdata")
    [(command, shown)] = commands_in(dict(blocks_in(README))["console"])
    printed = shell(command.replace("scripts/run", "onnx-rewrite"))
    assert without_errors(printed) == without_errors(shown)


def test_the_tutorial_prints_what_it_shows(shell, tmp_path):
    ran = 0
    for language, text in blocks_in(DOCS / "guide/tutorial.md"):
        if language != "console":
            (tmp_path / re.match(r"# File: (\S+)", text)[1]).write_text(text)
            continue
        for command, shown in commands_in(text):
            assert without_errors(shell(command)) == without_errors(shown), command
            ran += 1
    assert ran > 0


def test_the_recipes_run(shell, tmp_path):
    shutil.copy(ROOT / "testdata/tiny_fpn.onnx", tmp_path / "model.onnx")
    np.save(tmp_path / "photo.npy", np.ones([1, 3, 8, 8], np.float32))
    commands = re.findall(r"^    (onnx-rewrite .*)", (DOCS / "guide/recipes.md").read_text(), re.M)
    assert commands
    for command in commands:
        # The check has problems to report.
        shell(command, status=int(command.startswith("onnx-rewrite check")))


def test_the_rules_of_the_reference_pass_their_examples(shell, tmp_path):
    files = [text for _, text in blocks_in(DOCS / "reference/rules.md")]
    assert files
    for text in files:
        (tmp_path / "own.rules").write_text(text)
        assert re.fullmatch(r"\d+ examples? passed, 0 failed\n", shell("onnx-rewrite test-rules *"))


def test_the_generated_parts_are_current(binary):
    script = [sys.executable, ROOT / "scripts/generate.py", "--check", binary]
    process = subprocess.run(script, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr


def test_every_command_has_a_section(tool):
    listed = tool("--help").stdout.split("SUBCOMMANDS:")[1].split("Examples:")[0]
    commands = {"rewrite", *re.findall(r"^  ([a-z-]+)", listed, re.M)}
    assert "test-rules" in commands
    assert commands <= anchors_in(DOCS / "reference/commands.md")


def test_every_key_of_a_check_is_documented(tool):
    model = ROOT / "testdata/tiny_fpn.onnx"
    report = json.loads(tool("check", model, "--target", "wonnx", "--json", status=1).stdout)
    page = (DOCS / "reference/json.md").read_text()
    assert [key for key in [*report, *report["problems"][0]] if f"`{key}`" not in page] == []


def test_every_function_of_the_rule_language_is_documented():
    sources = "".join(path.read_text() for path in (ROOT / "src/rules").glob("*_functions.cpp"))
    names = set(re.findall(r'\{"([a-z_]+)", \d', sources)) - {"and", "or", "not"}
    manual = (DOCS / "reference/rules.md").read_text()
    assert names
    assert {name for name in names if f"`{name}(" not in manual} == set()


def anchors_in(page):
    prose = re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)
    titles = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def links_in(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        yield (page.parent / name).resolve() if name else page, anchor


@each_page
def test_links_lead_to_files_and_headings(page):
    for target, anchor in links_in(page):
        assert target.exists()
        assert not anchor or anchor in anchors_in(target), f"{target.name}#{anchor}"


@each_page
def test_the_paths_that_it_names_exist(page):
    folders = "apps|bench|examples|fuzz|passes|patterns|scripts|src|targets|testdata|tests"
    paths = re.findall(rf"[` ]((?:{folders})/[a-z_\d./-]*\w)[` \n]", page.read_text())
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {target for target, _ in links_in(README)} == set()
