"""The user's own ranges and samples, for a rewrite, for --dtype and for diff."""

import json

import numpy as np
import pytest
from support.text_models import write_model, write_rules


@pytest.fixture
def pixels(tmp_path):
    """Its clamp shows only on values over 200."""
    return write_model(
        tmp_path / "in.onnx",
        """g (float[N,3] left, float[N,3] right) => (float[N,3] y) <float top = {200}> {
             sum = Add(left, right)  y = Min(sum, top) }""",
    )


@pytest.fixture
def wrong(tmp_path):
    return ["--rules", write_rules(tmp_path / "wrong.rules", wrong="Min(x, const c) => x")]


def sample(count, value):
    return {name: np.full([count, 3], value, np.float32) for name in ("left", "right")}


def rejected(report):
    return [entry["rewrite"] for entry in report["verification"]["rejected"]]


@pytest.mark.parametrize("name", ["left", "*", "ri*"])
def test_a_range_reaches_what_normal_values_do_not(report, pixels, wrong, name):
    assert rejected(report(pixels, *wrong)) == []
    assert rejected(report(pixels, *wrong, "--test-range", f"{name}:0,255")) == ["wrong"]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_is_a_sample(report, pixels, wrong, tmp_path, save):
    save(tmp_path / "bright.npz", **sample(7, 255))
    assert rejected(report(pixels, *wrong, "--test-data", tmp_path / "bright.npz")) == ["wrong"]


def test_arrays_without_names_go_by_position(report, pixels, wrong, tmp_path):
    np.savez(tmp_path / "bright.npz", *sample(7, 255).values())
    assert rejected(report(pixels, *wrong, "--test-data", tmp_path / "bright.npz")) == ["wrong"]


def test_only_the_samples_of_a_folder_are_run(report, pixels, wrong, tmp_path):
    (folder := tmp_path / "samples").mkdir()
    np.savez(folder / "a.npz", **sample(7, 1))
    np.savez(folder / "b.npz", **{f"{n}/{k}": v for n in (8, 9) for k, v in sample(n, 2).items()})
    (folder / "._a.npz").write_bytes(b"left by macOS")
    (folder / "notes.txt").write_text("no sample")
    found = report(pixels, *wrong, "--test-data", folder, "--only-test-data")["verification"]
    assert found["runs"] == [f"left [{n},3], right [{n},3]" for n in (7, 8, 9)]
    assert found["swept_sizes"] == 0


def test_a_freed_batch_is_checked_on_the_samples_alone(report, tmp_path):
    model = write_model(
        tmp_path / "in.onnx",
        """g (int64[1,2] ids) => (float[1,2] y) <float[3] table = {1, 2, 3}, int64 k = {1000}> {
             row = Sub(ids, k)  y = Gather(table, row) }""",
    )
    np.savez(tmp_path / "ids.npz", ids=np.array([[1000, 1001], [1002, 1000]]))
    flags = ["--dynamic-batch", "--strict", "--test-data", tmp_path / "ids.npz", "--only-test-data"]
    assert report(model, *flags)["written"]


@pytest.mark.parametrize(
    ("arrays", "flags", "cause"),
    [
        ({"lfet": np.zeros([1, 3], np.float32)}, [], "lfet"),
        ({"left": np.zeros([1, 3])}, [], "its data is double"),
        ({"left": np.zeros([1, 4], np.float32)}, [], "[1,4]"),
        ({"left": np.zeros([1, 3], np.float32)}, ["--only-test-data"], 'input "right"'),
        ({}, [], "no arrays"),
    ],
)
def test_an_unfit_sample_names_its_file(tool, pixels, out, tmp_path, arrays, flags, cause):
    np.savez(tmp_path / "bad.npz", **arrays)
    said = tool(pixels, out, "--test-data", tmp_path / "bad.npz", *flags, status=2).stderr
    assert "bad.npz" in said
    assert cause in said


@pytest.mark.parametrize(
    "flags",
    [["--test-range", "left:3,1"], ["--test-range", "left:1"], ["--test-range", "x*:0,1"]],
)
def test_an_unfit_range_is_refused(tool, pixels, out, flags):
    assert tool(pixels, out, *flags, status=2).stderr.startswith("error: ")


def test_the_samples_are_not_overwritten(tool, pixels, out, tmp_path):
    np.savez(file := tmp_path / "a.npz", **sample(1, 1))
    assert (
        "test data" in tool(pixels, out, "--test-data", tmp_path, "--json", file, status=2).stderr
    )


def test_diff_takes_the_same_flags(tool, pixels, wrong, out, tmp_path):
    tool(pixels, out, *wrong)
    np.savez(tmp_path / "bright.npz", **sample(7, 255))

    def verdict(*flags):
        return json.loads(tool("diff", pixels, out, "--json", *flags, status=None).stdout)[
            "verdict"
        ]

    assert verdict() == "matching_outputs"
    assert verdict("--test-range", "*:0,255") == "different_behaviour"
    assert (
        verdict("--test-data", tmp_path / "bright.npz", "--only-test-data") == "different_behaviour"
    )


def test_half_precision_goes_by_the_range(report, tmp_path):
    model = write_model(
        tmp_path / "in.onnx",
        "g (float[4,8] x) => (float[4,8] y) { square = Mul(x, x)  y = Sqrt(square) }",
    )
    assert report(model, "--dtype=fp16")["precision"]["kept"] == []
    assert report(model, "--dtype=fp16", "--test-range=x:0,255")["precision"]["kept"] != []


def test_generated_values_refuse_no_right_model(report, tmp_path):
    model = write_model(
        tmp_path / "in.onnx",
        """g (float[N,3] x, int64[2] lengths) => (float[?,3] a, float[?,3] b) {
             same = Identity(x)  a, b = Split(same, lengths) }""",
    )
    found = report(model, "--input-shape", "x:1000,3")["verification"]
    assert found["verdict"] == "partly_verified"
    assert found["helpful_flags"] == ["--test-data", "--test-range"]
    report(model, "--input-shape", "x:1000,3", "--test-range", "lengths:500,500", "--strict")


def test_the_summary_says_when_nothing_was_rewritten(tool, pixels, out):
    assert "verified: nothing was rewritten" in tool(pixels, out).stdout
