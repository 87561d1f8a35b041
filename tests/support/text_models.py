"""Small models and rule files, written from text."""

from collections import Counter

import onnx
import onnx.parser

RULES_HEADER = "format 1\n"


def model_of(text, opset=18):
    header = f'<ir_version: 9, opset_import: ["": {opset}, "vendor": 1]>'
    return onnx.parser.parse_model(header + text)


def write_model(path, text, opset=18):
    onnx.save(model_of(text, opset), path)
    return path


def write_rules(path, *, kind="rule", **rules):
    """Each keyword is a rule's name, and its value the rule's pattern and replacement."""
    blocks = [f"# A rule under test.\n{kind} {name}:\n    {body}\n" for name, body in rules.items()]
    path.write_text("\n".join([RULES_HEADER, *blocks]))
    return path


def operators(path):
    return Counter(node.op_type for node in onnx.load(path, load_external_data=False).graph.node)


def op_types(model):
    return [node.op_type for node in model.graph.node]


def shape_of(value):
    return [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]
