"""Properties of the alignment: a disguise is no difference, and an edit is that edit alone."""

import random

import edits
import graphs
import pytest

PUBLISHED = ["resnet50", "densenet121", "inception_v2", "shufflenet"]
MODELS = {
    "random": graphs.random_graph,
    "tied_stack": lambda _: graphs.stack(40),
    "stack": lambda _: graphs.stack(40, tied=False),
    "encoder": lambda _: graphs.encoder(4),
    "nested": lambda _: graphs.nested(),
    "published": lambda seed: graphs.published(PUBLISHED[seed % len(PUBLISHED)]),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


@each_model
def test_a_disguise_changes_only_names(diff, make):
    for seed in range(5):
        model = make(seed)
        report = diff(model, graphs.disguised(model, seed, interface=True)[0])
        assert report["verdict"] == "same_but_for_names", seed
        assert {change["kind"] for change in report["interface"]} == {"input_name", "output_name"}


@each_model
@pytest.mark.parametrize("edit", edits.EDITS, ids=lambda edit: edit.__name__)
def test_an_edit_is_reported_as_that_and_nothing_else(diff, make, edit):
    for seed in range(4):
        model = make(seed)
        edited = graphs.copy_of(model)
        expected = edit(edited, random.Random(seed))
        edited, names = graphs.disguised(edited, seed)
        report = diff(model, edited, "--no-run")
        assert edits.reported(report, names) == expected, seed
        assert report["interface"] == report["opsets"] == []


@pytest.mark.parametrize("tied", [True, False])
def test_several_edits_in_a_run_of_identical_layers(diff, tied):
    model = graphs.stack(150, tied)
    for seed in range(4):
        rng = random.Random(seed)
        edited = graphs.copy_of(model)
        kinds = [edits.change_attribute, edits.insert_node, edits.swap_operands] * 2
        expected = sorted(node for edit in kinds for node in edit(edited, rng)[0])
        edited, names = graphs.disguised(edited, seed)
        assert edits.reported(diff(model, edited, "--no-run"), names) == (expected, []), seed


def test_a_change_in_every_layer_is_one_hunk_with_a_count(diff):
    model = graphs.stack(12, tied=False)
    edited = graphs.copy_of(model)
    for node in edited.graph.node:
        if node.op_type == "Tanh":
            node.op_type = "Softsign"
        elif node.op_type == "LeakyRelu":
            node.attribute[0].f = 0.5
    (hunk,) = diff(model, graphs.disguised(edited, 0)[0], "--no-run")["hunks"]
    assert hunk["count"] == 12
    statuses = [node["status"] for node in hunk["nodes"]]
    assert statuses == ["changed", "removed", "added", "context"]
    change = {"kind": "attribute", "name": "alpha", "before": "0.125", "after": "0.5"}
    assert hunk["nodes"][0]["changes"] == [change]


def test_unlike_changes_are_not_counted_as_one(diff):
    model = graphs.stack(3)
    edited = graphs.copy_of(model)
    activations = [node for node in edited.graph.node if node.op_type == "LeakyRelu"]
    for node, alpha in zip(activations, [0.5, 0.75, 0.5], strict=True):
        node.attribute[0].f = alpha
    assert [hunk["count"] for hunk in diff(model, edited, "--no-run")["hunks"]] == [2, 1]


def test_a_removed_layer_is_found_by_its_weights(diff):
    model = graphs.stack(9, tied=False)
    edited = graphs.copy_of(model)
    layer = list(edited.graph.node[21:26])
    for node in edited.graph.node[26:]:
        node.input[:] = [layer[0].input[0] if n == layer[-1].output[0] else n for n in node.input]
    del edited.graph.node[21:26]
    del edited.graph.initializer[5]
    edited, names = graphs.disguised(edited, 0)
    expected = sorted(("removed", node.name, []) for node in layer)
    assert edits.reported(diff(model, edited, "--no-run"), names) == (expected, [])


def test_retraining_changes_only_weights(diff):
    model = graphs.encoder(3)
    retrained = graphs.copy_of(model)
    weights = [t for t in retrained.graph.initializer if t.data_type == t.FLOAT and t.dims]
    for tensor in weights:
        tensor.raw_data = tensor.raw_data[4:] + tensor.raw_data[:4]
    report = diff(model, graphs.disguised(retrained, 0)[0], "--no-run")
    assert report["hunks"] == []
    assert {weight["before"] for weight in report["weights"]} == {t.name for t in weights}


def test_a_very_deep_chain(diff):
    def chain(odd_one):
        g = graphs.Builder()
        x = "x"
        for index in range(30_000):
            x = g.node("Tanh" if index == odd_one else "Neg", x)
        return g.model([graphs.tensor_info("x")], [graphs.tensor_info(x)])

    (hunk,) = diff(chain(None), chain(12_345), "--no-run")["hunks"]
    assert hunk["places"] == [["Neg_12345", "Tanh_12345"]]
