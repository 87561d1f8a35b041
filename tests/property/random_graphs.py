"""Seeded graphs, grown one idiom at a time. Running each idiom tells the shapes for the next."""

import contextlib
import itertools
from dataclasses import dataclass
from random import Random

import numpy as np
import onnx
from onnx import helper, numpy_helper
from property import empty_axes
from property.fragment import Fragment, Unfit, element_type, need, untyped
from property.idioms import IDIOMS, any_size
from property.oracle import RuntimeRefusal, complaint, infer_strictly, run_all

OPSETS = [9, 11, 13, 17, 18, 20, 23]
# None is a batch, since the graphs work along their first axis as along any other.
FIRST_AXES_BY_MEANING = ["frames", "time", "num_boxes", "tokens"]
RUNS = 3
MAX_ELEMENTS = 20_000


class Value(str):
    """A name, with the tensor that it holds in each run."""

    def __new__(cls, name, arrays):
        value = super().__new__(cls, name)
        value.arrays = arrays
        value.dtype = arrays[0].dtype
        value.rank = arrays[0].ndim
        sizes = zip(*(array.shape for array in arrays), strict=False)
        value.shape = tuple(axis[0] if len(set(axis)) == 1 else None for axis in sizes)
        return value

    def info(self, shape=None):
        shape = [None] * self.rank if shape is None else shape
        return helper.make_tensor_value_info(self, element_type(self.dtype), shape)


@dataclass
class Case:
    model: onnx.ModelProto
    feeds: list[dict[str, np.ndarray]]


def as_list(names):
    return [names] if isinstance(names, str) else names


class Grower:
    def __init__(self, random, opset, dtype):
        self.random = random
        self.opset = opset
        self.dtype = dtype
        self.numbers = itertools.count()
        self.inputs = []
        self.values = []
        self.nodes = []
        self.functions = []
        self.outputs = []
        # These stay outputs, since they are what shows that an axis may be empty.
        self.pinned = []
        self.sizes = {}
        self.sharing = 0.04

    def fragment(self):
        return Fragment(self.random, self.opset, self.dtype, self.numbers)

    def add_input(self, name, shape, dtype):
        """Each named axis is 1 in some run, unless it is to be even."""
        for axis in shape:
            if isinstance(axis, str) and axis not in self.sizes:
                sizes = self.random.choice([[1, 2, 5], [1, 3, 4], [1, 6, 7], [2, 4, 6], [3, 5, 8]])
                self.sizes[axis] = self.random.sample(sizes, RUNS)
        generator = np.random.default_rng(self.random.getrandbits(32))
        arrays = []
        for run in range(RUNS):
            sizes = [self.sizes[axis][run] if isinstance(axis, str) else axis for axis in shape]
            if np.dtype(dtype).kind == "f":
                arrays.append(generator.uniform(-2, 2, sizes).astype(dtype))
            else:
                arrays.append(generator.integers(0, 2 if dtype == np.bool_ else 3, sizes, dtype))
        self.values.append(Value(name, [np.asarray(array) for array in arrays]))
        self.inputs.append((self.values[-1], shape))
        return self.values[-1]

    def add_cache(self, x, shape):
        """An input that `x` is appended to, and that is empty in one run."""
        g = self.fragment()
        axis = self.random.randrange(x.rank)
        self.sizes["past"] = self.random.sample([0, 1, 3], RUNS)
        past = self.add_input("past_", [*shape[:axis], "past", *shape[axis + 1 :]], x.dtype)
        past = empty_axes.behind_operators(g, past, axis, keeps_shape=True)
        result = g.op("Concat", *g.pick((past, x), (x, past)), axis=axis)
        self.keep(g.nodes, [result])
        self.pinned.append(self.values[self.values.index(result)])

    def add_guarded_input(self, shape):
        """An input that is empty in one run, as the model's own test for that shows."""
        g = self.fragment()
        axis = self.random.randrange(len(shape))
        self.sizes["found"] = self.random.sample([0, 1, 3], RUNS)
        x = self.add_input("found_", [*shape[:axis], "found", *shape[axis + 1 :]], self.dtype)
        result = empty_axes.guard(g, x, axis)
        self.keep(g.nodes, [result])
        self.pinned.append(self.values[self.values.index(result)])

    def add_tied_input(self, x, shape):
        """An input whose first axis is the product or the sum of other inputs' axes."""
        need(x.rank > 1)
        g = self.fragment()
        rest = list(x.shape[2:])
        need(all(rest))
        if g.chance():
            self.sizes["rows"] = [array.shape[0] * array.shape[1] for array in x.arrays]
            rows = self.add_input("rows_", ["rows", *rest], x.dtype)
            if g.chance():
                result = g.op("Add", g.op("Reshape", rows, g.op("Shape", x)), x)
            else:
                result = g.op("Mul", g.op("Reshape", x, [-1, *rest]), rows)
        else:
            self.sizes["rows"] = [2 * array.shape[0] + 1 for array in x.arrays]
            rows = self.add_input("rows_", ["rows", *shape[1:]], x.dtype)
            first = g.op("Slice", x, starts=[0], ends=[1], axes=[0])
            result = g.op("Sub", g.op("Concat", first, x, x, axis=0), rows)
        self.keep(g.nodes, [result])

    def model(self, nodes, inputs, outputs, functions, initializers=()):
        graph = helper.make_graph(nodes, "random", inputs, outputs, initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid("local", 1)] if functions else []
        return helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)

    def try_out(self, nodes, names, functions=()):
        """The values that the nodes read and give. They must run, with tame results."""
        text = b"".join(node.SerializeToString() for node in nodes)
        read = [value for value in self.values if value.encode() in text]
        need(not set(names) & set(self.values))
        # An empty tensor crashes ONNX Runtime there.
        need(b"InstanceNormalization" not in text or all(a.size for v in read for a in v.arrays))
        model = self.model(nodes, [value.info() for value in read], untyped(names), functions)
        feeds = [{str(value): value.arrays[run] for value in read} for run in range(RUNS)]
        try:
            runs = run_all(model, feeds)
        except RuntimeRefusal as error:
            raise Unfit from error
        for arrays in zip(*runs, strict=True):
            need(all(isinstance(a, np.ndarray) and a.ndim == arrays[0].ndim for a in arrays))
            need(all(a.size <= MAX_ELEMENTS and np.all(np.abs(a * 1.0) < 1e4) for a in arrays))
        values = [Value(name, [run[at] for run in runs]) for at, name in enumerate(names)]
        # ONNX Runtime runs some nodes that the standard forbids.
        for run in range(RUNS):
            inputs = [value.info(value.arrays[run].shape) for value in read]
            need(
                not complaint(infer_strictly, self.model(nodes, inputs, untyped(names), functions))
            )
        return read, values

    def keep(self, nodes, results, functions=()):
        """Some inner results are kept too, so that they have other users."""
        inner = [n.output[0] for n in nodes if n.op_type != "Constant" and "Seq" not in n.op_type]
        shared = [
            name for name in inner if name not in results and self.random.random() < self.sharing
        ]
        names = list(dict.fromkeys(results + shared))
        read, values = self.try_out(nodes, names, functions)
        self.nodes += nodes
        self.functions += functions
        self.values += values
        self.outputs = [v for v in self.outputs if v not in read or self.random.random() < 0.1]
        self.outputs += values

    def write_idiom(self, idiom, x):
        g = self.fragment()
        results = idiom(g, x, self.floats())
        if g.chance(0.25):
            g.mutate()
        return g, as_list(results)

    def floats(self):
        """Nothing is built on tensors that are always empty."""
        return [v for v in self.values if v.dtype == self.dtype and 0 not in v.shape]

    def grow(self, idiom):
        floats = self.floats()
        x = floats[-1] if self.random.random() < 0.7 else self.random.choice(floats)
        g, results = self.write_idiom(idiom, x)
        wrap = g.pick(self.in_if, self.in_loop, self.in_function, *[None] * 17)
        if wrap is None:
            self.keep(g.nodes, results)
        else:
            wrap(g.nodes, results[0], x)

    def in_if(self, nodes, result, x):
        other, results = self.write_idiom(self.random.choice(IDIOMS), x)
        g = self.fragment()
        if g.chance(0.7):
            test = g.op(g.pick("Equal", "Greater"), any_size(g, x, 1), [g.pick(0, 1, 2)])
        else:
            self.try_out(nodes, [result])
            self.try_out(other.nodes, results[:1])
            test = g.op("Greater", g.op("ReduceSum", x, keepdims=0), 0.1)
        then_branch = helper.make_graph(nodes, "then", [], untyped([result]))
        else_branch = helper.make_graph(other.nodes, "else", [], untyped(results[:1]))
        output = g.op("If", test, then_branch=then_branch, else_branch=else_branch)
        self.keep(g.nodes, [output])

    def in_loop(self, nodes, result, x):
        """The idiom works on a carried value, whose shape it may change."""
        inside = self.fragment()
        trip, going, carried = inside.name(), inside.name(), inside.name()
        for node in nodes:
            node.input[:] = [carried if name == x else name for name in node.input]
        still_going = inside.op("Identity", going)
        arguments = [
            helper.make_tensor_value_info(trip, onnx.TensorProto.INT64, []),
            helper.make_tensor_value_info(going, onnx.TensorProto.BOOL, []),
            helper.make_tensor_value_info(carried, element_type(x.dtype), None),
        ]
        body = helper.make_graph(
            nodes + inside.nodes, "body", arguments, untyped([still_going, result])
        )
        g = self.fragment()
        output = g.op("Loop", g.pick(0, 1, 2, 2), np.array(True), x, body=body)
        self.keep(g.nodes, [output])

    def in_function(self, nodes, result, x):
        """A second call may bring other shapes."""
        g = self.fragment()
        read = [v for v in self.values if any(v in node.input for node in nodes)]
        opsets = [helper.make_opsetid("", self.opset)]
        function = helper.make_function("local", g.name(), read, [result], nodes, opsets)
        calls = [read] + [[g.pick(*self.floats()) for _ in read]] * g.pick(0, 1)
        calls = [helper.make_node(function.name, c, [g.name()], domain="local") for c in calls]
        self.keep(calls, [call.output[0] for call in calls], [function])

    def finish(self):
        nodes, initializers = [], []
        for node in self.nodes:
            if node.op_type == "Constant" and self.random.random() < 0.7:
                array = numpy_helper.to_array(node.attribute[0].t)
                initializers.append(numpy_helper.from_array(array, node.output[0]))
            else:
                nodes.append(node)
        inputs = [value.info(shape) for value, shape in self.inputs]
        declares_sizes = self.random.random() < 0.3
        outputs = [
            value.info(value.shape if declares_sizes else None)
            for value in dict.fromkeys(self.outputs + self.pinned)
        ]
        feeds = [{str(v): v.arrays[run] for v, _ in self.inputs} for run in range(RUNS)]
        return Case(self.model(nodes, inputs, outputs, self.functions, initializers), feeds)


def grow_by(grower, count):
    """An idiom gets several tries, or those that always fit would crowd out the rest."""
    for _ in range(count * 10):
        idiom = grower.random.choice(IDIOMS)
        for _ in range(4):
            with contextlib.suppress(Unfit):
                grower.grow(idiom)
                count -= 1
                break
        if count == 0:
            return


def draw_case(random):
    dtype = random.choice([np.float32] * 9 + [np.float64])
    grower = Grower(random, random.choice(OPSETS), dtype)
    dynamic = random.choice([0, 0.3, 0.6])
    rank = random.choice([1, 2, 2, 3, 3, 4, 4, 4, 4])
    sizes = [random.choice([1, 2, 3, 4, 4, 6, 8]) for _ in range(rank)]
    names = [random.choice(["d0", "d0", *FIRST_AXES_BY_MEANING]), "d1", "d2", "d3"]
    for name in ["y_", "x_"][random.randrange(2) :]:
        shape = [
            random.choice([names[axis]] * 4 + ["n"])
            if random.random() < dynamic * {0: 1.5, 1: 1 / 3}.get(axis, 1)
            else size
            for axis, size in enumerate(sizes)
        ]
        grower.add_input(name, shape, dtype)
    extra = random.random()
    if extra < 0.12:
        grower.add_cache(grower.values[-1], shape)
    elif extra < 0.24:
        grower.add_guarded_input(shape)
    elif extra < 0.32:
        grower.add_tied_input(grower.values[-1], shape)
    grow_by(grower, random.randint(1, 7))
    return grower.finish()


def random_case(seed):
    """A branch that is never taken may prove invalid only once the graph is whole."""
    random = Random(seed)
    while True:
        with contextlib.suppress(Unfit, RuntimeRefusal):
            case = draw_case(random)
            run_all(case.model, [])
            return case
