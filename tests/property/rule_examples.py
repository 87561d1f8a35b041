"""Graphs that start from a built-in rule's own example, with something about it changed.

So every rule meets its near misses, at every opset, without a generator written for it.
"""

import ast
import contextlib
import functools
import itertools
import re
from pathlib import Path
from random import Random

import numpy as np
import onnx
from property.fragment import Unfit
from property.random_graphs import OPSETS, Grower, grow_by

PATTERNS = Path(__file__).resolve().parents[2] / "patterns"
EXAMPLE = re.compile(
    r'^ +(?:fires|stays)\s+(?:"[^"]*"\s+)?(?:opset (\d+)\s+)?\((.*?)\):(.*?)'
    r"(?==>|^ +fires|^ +stays|^\S|\Z)",
    re.MULTILINE | re.DOTALL,
)
INPUT = re.compile(r"(const )?(\w+)(?:\[(.*?)\])? (\w+)(?: *= *(\[.*?\]|[^,]+))?", re.DOTALL)
SIZED_BY_OPERAND = {"ConstantOfShape", "Expand", "Reshape", "Tile"}
FUNCTIONS = {"none": None, "range": lambda a, b: list(range(a, b)), "repeat": lambda a, n: [a] * n}
TYPES = {name.lower(): number for name, number in onnx.TensorProto.DataType.items()}


def as_python(text):
    """`Op<a=1>(x)` becomes `Op(a=1)(x)`, and `name: Op(x)` becomes `name := Op(x)`."""
    text = re.sub(r"#.*", "", text).replace("<", "(").replace(">", ")")
    text = re.sub(r"\b([A-Z]\w*)\((?!\w+=)", r"\1()(", text)
    return ast.parse("(" + text.replace(":", ":=").strip() + ")", mode="eval")


def read_examples():
    texts = [path.read_text() for path in sorted(PATTERNS.glob("*.rules"))]
    return [
        (int(opset or 17), INPUT.findall(inputs), as_python(graph))
        for text in texts
        for opset, inputs, graph in EXAMPLE.findall(text)
    ]


EXAMPLES = read_examples()


def evaluate(tree, names):
    return eval(
        compile(tree, "example", "eval"), {"__builtins__": {}, **FUNCTIONS, **TYPES, **names}
    )


def operators_of(g, tree):
    """A bare number takes the type of the data, unless it is an index or meets a size."""
    sizes = set()

    def as_data(operand):
        return float(operand) if isinstance(operand, int) else operand

    def apply(op_type, attributes, *inputs):
        is_size = op_type != "Cast" and any(isinstance(x, str) and x in sizes for x in inputs)
        if op_type != "Gather" and not is_size:
            inputs = [as_data(operand) for operand in inputs]
        numbers = {key: as_data(attributes.get(key)) for key in ("min", "max", "value")}
        result = g.op(op_type, *inputs, **attributes | numbers)
        if op_type in ("Shape", "Size", "ArgMax") or (is_size and op_type not in SIZED_BY_OPERAND):
            sizes.add(result)
        return result

    def operator(op_type):
        return lambda **attributes: functools.partial(apply, op_type, attributes)

    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return {name: operator(name) for name in names if name[0].isupper()}


def varied_shape(g, shape, is_constant):
    if shape and g.chance(0.7):
        shape[g.random.randrange(len(shape))] = g.pick(1, 2, 4) if is_constant else g.pick(1, "n")
        return shape
    return g.pick(shape[1:], [1, *shape], [*shape, 1], [2, *shape], shape[::-1])


def write_example(random, example, variation):
    """`variation` is the chance of each kind of change."""
    opset, inputs, tree = example
    grower = Grower(
        random, random.choice(OPSETS) if random.random() < variation else opset, np.float32
    )
    grower.sharing *= variation
    g = grower.fragment()
    others = "double", "float16", "int64", "int32"
    retyped = {"float": g.pick(*others)} if g.chance(variation) else {}
    reshapes = g.chance(variation)
    names = operators_of(g, tree)
    for is_constant, type_name, sizes, name, values in inputs:
        element = onnx.TensorProto.DataType.Value(retyped.get(type_name, type_name).upper())
        dtype = onnx.helper.tensor_dtype_to_np_dtype(element)
        shape = [int(size) if size.isdigit() else size for size in re.findall(r"\w+", sizes)]
        shape = varied_shape(g, shape, is_constant) if reshapes and g.chance() else shape
        if not is_constant:
            names[name] = grower.add_input(f"{name}_", shape, dtype)
        elif values:
            names[name] = g.constant(
                np.resize(evaluate(as_python(values), {}), shape).astype(dtype)
            )
        else:
            low = -2 if g.chance(variation) else 0.3
            names[name] = g.constant(g.weights(*shape, low=low, high=3).astype(dtype))
    g.dtype = next((v.dtype for v in grower.values if v.dtype != np.bool_), np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        result = evaluate(tree, names)
    while g.chance(variation * 1.5):
        g.mutate()
    grower.keep(g.nodes, [result])
    if grower.floats() and g.chance(variation):
        grow_by(grower, 1)
    return grower.finish()


def varied_example(seed):
    """The first seeds give the examples as they are written.

    An example that ONNX Runtime can't run in any variation makes way for the next.
    """
    random = Random(seed)
    for attempt in itertools.count():
        variation = 0 if seed < len(EXAMPLES) and attempt == 0 else 0.3
        with contextlib.suppress(Unfit):
            return write_example(
                random, EXAMPLES[(seed + attempt // 20) % len(EXAMPLES)], variation
            )
