"""Models as text and through pipes, and the flags that every command spells alike."""

import json
from pathlib import Path

import onnx
import pytest
from support.text_models import op_types, write_model

MODEL = Path(__file__).parents[2] / "testdata" / "tiny_fpn.onnx"
TEXT_FORMATS = [".onnxtxt", ".textproto", ".json"]
GRAPH = """g (float[N,2] x) => (float[N,2] y) <float[2] k = {0.1, 1e-30}> {
    a = Identity(x)  y = Mul(a, k) }"""

pytestmark = pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")


@pytest.mark.parametrize("suffix", TEXT_FORMATS)
def test_text_that_onnx_wrote_is_read(tool, tmp_path, suffix):
    source = write_model(tmp_path / f"in{suffix}", GRAPH)
    tool(source, tmp_path / "out.onnx")
    assert op_types(onnx.load(tmp_path / "out.onnx")) == ["Mul"]


@pytest.mark.parametrize("suffix", TEXT_FORMATS)
def test_text_is_written_without_loss(tool, tmp_path, suffix):
    tool(MODEL, tmp_path / "out.onnx")
    tool(MODEL, tmp_path / f"out{suffix}")
    tool("diff", tmp_path / "out.onnx", tmp_path / f"out{suffix}")
    assert op_types(onnx.load(tmp_path / f"out{suffix}")) == op_types(
        onnx.load(tmp_path / "out.onnx")
    )


@pytest.mark.parametrize("suffix", TEXT_FORMATS)
def test_text_as_windows_saves_it(tool, tmp_path, suffix):
    source = write_model(tmp_path / f"in{suffix}", GRAPH)
    source.write_bytes(b"\xef\xbb\xbf" + source.read_bytes().replace(b"\n", b"\r\n"))
    tool(source, tmp_path / "out.onnx")
    assert op_types(onnx.load(tmp_path / "out.onnx")) == ["Mul"]


@pytest.mark.parametrize("suffix", TEXT_FORMATS)
def test_bad_text_is_refused_by_name(tool, tmp_path, suffix):
    source = tmp_path / f"in{suffix}"
    source.write_text("<ir_version: }")
    assert source.name in tool(source, tmp_path / "out.onnx", status=2).stderr
    assert not (tmp_path / "out.onnx").exists()


def test_a_model_passes_through_pipes(tool, tmp_path):
    tool(MODEL, tmp_path / "out.onnx")
    piped = tool("-", "-", input=MODEL.read_bytes(), text=False, cwd=tmp_path)
    assert piped.stdout == (tmp_path / "out.onnx").read_bytes()
    assert b"verified" in piped.stderr
    assert b"Conv" in tool("inspect", "-", input=piped.stdout, text=False).stdout
    tool("diff", "-", tmp_path / "out.onnx", input=piped.stdout, text=False)
    assert [path.name for path in tmp_path.iterdir()] == ["out.onnx"]


def test_the_model_and_the_report_cannot_share_standard_output(tool):
    assert tool(MODEL, "-", "--json", "-", status=2).stdout == ""


@pytest.mark.parametrize("command", [["check"], ["inspect"], ["diff", MODEL]], ids=lambda c: c[0])
def test_json_takes_a_file_or_stands_bare(tool, tmp_path, command):
    bare = json.loads(tool(*command, MODEL, "--json").stdout)
    assert json.loads(tool(command[0], "--json", *command[1:], MODEL).stdout) == bare
    for spelling in (["--json", tmp_path / "a.json"], [f"--json={tmp_path / 'a.json'}"]):
        tool(*command, MODEL, *spelling)
        assert json.loads((tmp_path / "a.json").read_text()) == bare
        (tmp_path / "a.json").unlink()


@pytest.mark.parametrize("suffix", [".onnx", *TEXT_FORMATS])
def test_a_surplus_model_is_not_taken_for_the_report(tool, tmp_path, suffix):
    first = write_model(tmp_path / f"a{suffix}", GRAPH)
    before = first.read_bytes()
    tool("inspect", "--json", first, MODEL, status=2)
    assert first.read_bytes() == before


def test_a_lowering_may_be_skipped_without_a_target(tool, tmp_path):
    tool(MODEL, tmp_path / "out.onnx", "--skip", "split_by_slices")
    tool(MODEL, tmp_path / "out.onnx", "--skip", "split_by_slice", status=2)


def test_an_empty_path_or_pass_is_refused(tool, tmp_path):
    tool(MODEL, "", status=2)
    tool(MODEL, tmp_path / "out.onnx", "--passes", "", status=2)
