"""Seeded edits. Each changes a model in place and returns what diff must then report.

That is a list of (status, the node's name, the kinds and names of its changes), and a list of the
changed weights' names.
"""

from graphs import bodies
from onnx import helper, numpy_helper


def pick(model, rng, wanted):
    return rng.choice([(b, node) for b in bodies(model) for node in b.node if wanted(node)])


def change_attribute(model, rng):
    def numbers(node):
        return [a for a in node.attribute if a.type in (a.FLOAT, a.INT, a.INTS)]

    _, node = pick(model, rng, lambda node: node.op_type != "Constant" and numbers(node))
    attribute = rng.choice(numbers(node))
    if attribute.type == attribute.FLOAT:
        # In random graphs, this makes it look like other nodes.
        attribute.f = 0.375 - attribute.f
    elif attribute.type == attribute.INT:
        attribute.i += 1
    else:
        attribute.ints[0] += 1
    return [("changed", node.name, [("attribute", attribute.name)])], []


def change_weight_element(model, rng):
    tensor = rng.choice([t for t in model.graph.initializer if t.data_type == t.FLOAT and t.dims])
    array = numpy_helper.to_array(tensor).copy()
    array.flat[rng.randrange(array.size)] += 1
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return [], [tensor.name]


def insert_node(model, rng):
    body, node = pick(model, rng, lambda node: node.input)
    name = f"inserted_before_{node.name}"
    body.node.append(helper.make_node("Softsign", [node.input[0]], [f"{name}_out"], name))
    node.input[0] = f"{name}_out"
    return [("added", name, [])], []


def swap_operands(model, rng):
    """Of a Sub, if there is one."""
    has_sub = any(node.op_type == "Sub" for body in bodies(model) for node in body.node)
    ops = ("Sub",) if has_sub else ("Add", "Concat", "Conv", "Gemm", "MatMul")
    _, node = pick(model, rng, lambda node: node.op_type in ops and len(set(node.input[:2])) == 2)
    node.input[0], node.input[1] = node.input[1], node.input[0]
    return [("changed", node.name, [("swap", "0,1")])], []


def rewire_edge(model, rng):
    while True:
        body, node = pick(model, rng, lambda node: node.input)
        earlier = body.node[: [other.name for other in body.node].index(node.name)]
        choices = [n.output[0] for n in earlier if n.input and n.output[0] not in node.input]
        if choices:
            node.input[0] = rng.choice(choices)
            return [("changed", node.name, [("input", "0")])], []


EDITS = [change_attribute, change_weight_element, insert_node, swap_operands, rewire_edge]


def reported(report, names):
    """A report in the form above. `names` gives the second model's names by the original ones."""
    originals = {new: old for old, new in names.items()}
    nodes = []
    for hunk in report["hunks"]:
        edited = [node for node in hunk["nodes"] if node["status"] != "context"]
        for place in hunk["places"]:
            for node, name in zip(edited, place, strict=True):
                changes = [(change["kind"], change["name"]) for change in node["changes"]]
                status = node["status"]
                nodes.append((status, originals[name] if status == "added" else name, changes))
    return sorted(nodes), [weight["before"] for weight in report["weights"]]
