"""Graphs of any number of nodes, each of a shape that tempts a rewriter into quadratic work."""

from collections.abc import Callable, Iterable

import onnx
import onnx.parser

HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]>\n'
GRAPHS: dict[str, Callable[[int], str]] = {}
# Each of their nodes copies all that came before, in any runtime, and so in verification too.
QUADRATIC_TO_RUN = {"concat_chain", "sequence_chain"}


def family(write: Callable[[int], str]) -> Callable[[int], str]:
    GRAPHS[write.__name__] = write
    return write


def make_model(name: str, nodes: int) -> onnx.ModelProto:
    """About that many nodes, counting Constant nodes and those of subgraphs."""
    return onnx.parser.parse_model(HEADER + GRAPHS[name](nodes))


def graph(lines: Iterable[str], constants: str = "", inputs: str = "float[N,4] x") -> str:
    body = "\n".join(lines)
    return f"g ({inputs}) => (float[?,?] y) <{constants}> {{\n{body}\n}}\n"


def chain(nodes: int, link: str, constants: str = "", inputs: str = "float[N,4] x") -> str:
    """`link` computes OUT from IN. An @ in it stands for the link's number."""
    links = nodes // link.count(" = ")
    lines = (
        link.replace("IN", f"v{at}").replace("OUT", f"v{at + 1}").replace("@", str(at))
        for at in range(links)
    )
    return graph(["v0 = Neg(x)", *lines, f"y = Neg(v{links})"], constants, inputs)


def fan(nodes: int, branch: str, constants: str = "", inputs: str = "float[N,4] x") -> str:
    """`branch` computes OUT from x. An @ in it stands for the branch's number."""
    names = [f"v{at}" for at in range(nodes // branch.count(" = "))]
    lines = (branch.replace("OUT", name).replace("@", name[1:]) for name in names)
    return graph([*lines, f"y = Sum({', '.join(names)})"], constants, inputs)


@family
def unfoldable_chain(nodes: int) -> str:
    return chain(nodes, "a@ = Sin(IN) OUT = Add(a@, x)")


@family
def foldable_chain(nodes: int) -> str:
    lines = (f"c{at + 1} = Add(c{at}, one)" for at in range(nodes))
    return graph([*lines, f"y = Mul(x, c{nodes})"], "float[4] c0 = {1,2,3,4}, float one = {1}")


@family
def weight_chain(nodes: int) -> str:
    """Large enough for each fold to be deferred."""
    lines = (f"w{at + 1} = Add(w{at}, one)" for at in range(nodes))
    elements = ",".join(str(at % 7) for at in range(8192))
    constants = f"float[4,2048] w0 = {{{elements}}}, float one = {{1}}"
    return graph([*lines, f"y = MatMul(x, w{nodes})"], constants)


@family
def identity_chain(nodes: int) -> str:
    return chain(nodes, "OUT = Identity(IN)")


@family
def dead_chain(nodes: int) -> str:
    lines = (f"v{at + 1} = Sin(v{at})" for at in range(nodes))
    return graph(["v0 = Cos(x)", *lines, "y = Neg(x)"])


@family
def offset_chain(nodes: int) -> str:
    return chain(nodes, "a@ = Add(IN, one) OUT = Neg(a@)", "float one = {1}")


@family
def fusion_chain(nodes: int) -> str:
    link = (
        "b@ = Constant<value=float[4] {1,2,3,@}>() p@ = MatMul(IN, w) "
        "s@ = Add(p@, b@) OUT = Sin(s@)"
    )
    return chain(nodes, link, "float[4,4] w = {1,0,0,1,0,1,1,0,0,0,1,1,1,1,0,0}")


@family
def reshape_chain(nodes: int) -> str:
    link = "a@ = Reshape(IN, flat) OUT = Reshape(a@, rows)"
    return chain(nodes, link, "int64[1] flat = {-1}, int64[2] rows = {-1,4}")


@family
def transpose_chain(nodes: int) -> str:
    return chain(nodes, "a@ = Transpose<perm=[1,0]>(IN) OUT = Sin(a@)")


@family
def concat_chain(nodes: int) -> str:
    return chain(nodes, "OUT = Concat<axis=0>(IN, x)")


@family
def concat_nests(nodes: int) -> str:
    """Nests of a hundred, each reduced to one row."""
    nest = " ".join(f"n{at + 1}_@ = Concat<axis=0>(n{at}_@, x)" for at in range(98))
    link = f"n0_@ = Sin(IN) {nest} OUT = ReduceMean(n98_@, first)"
    return chain(nodes, link, "int64[1] first = {0}")


@family
def slice_chain(nodes: int) -> str:
    link = "a@ = Concat<axis=0>(IN, x) OUT = Slice(a@, start, end)"
    return chain(nodes, link, "int64[1] start = {1}, int64[1] end = {5}", "float[4,4] x")


@family
def computed_reshapes(nodes: int) -> str:
    link = (
        "s@ = Shape(IN) n@ = Gather(s@, zero) u@ = Unsqueeze(n@, first) "
        "t@ = Concat<axis=0>(u@, halves) r@ = Reshape(IN, t@) m@ = Softmax(r@) "
        "OUT = Reshape(m@, s@)"
    )
    return chain(nodes, link, "int64 zero = {0}, int64[1] first = {0}, int64[2] halves = {2,2}")


@family
def size_arithmetic(nodes: int) -> str:
    """Each link nests the expression of the one before."""
    links = nodes // 3
    lines = (
        f"a{at} = Add(s{at}, s0) b{at} = Div(a{at}, two) s{at + 1} = Max(b{at}, two)"
        for at in range(links)
    )
    return graph(["s0 = Shape(x)", *lines, f"y = ConstantOfShape(s{links})"], "int64 two = {2}")


@family
def sequence_chain(nodes: int) -> str:
    lines = (f"s{at + 1} = SequenceInsert(s{at}, x)" for at in range(nodes))
    last = f"y = ConcatFromSequence<axis=0>(s{nodes})"
    return graph(["s0 = SequenceEmpty()", *lines, last])


@family
def distinct_fan_out(nodes: int) -> str:
    return fan(nodes, "OUT = Elu<alpha=@.5>(x)")


@family
def identical_fan_out(nodes: int) -> str:
    return fan(nodes, "a@ = Sin(x) OUT = Mul(a@, x)")


@family
def sliced_fan_out(nodes: int) -> str:
    branch = "i@ = Constant<value=int64[1] {@}>() OUT = Gather(x, i@)"
    return fan(nodes, branch, inputs=f"float[{nodes // 2},4] x")


@family
def many_outputs(nodes: int) -> str:
    outputs = ", ".join(f"float[N,4] y{at}" for at in range(nodes))
    lines = "\n".join(f"y{at} = Sin(x)" for at in range(nodes))
    return f"g (float[N,4] x) => ({outputs}) {{\n{lines}\n}}"


@family
def many_inputs(nodes: int) -> str:
    inputs = ", ".join(["float[N,4] x", *(f"float[N,4] x{at}" for at in range(nodes // 30))])
    sines = " ".join(f"s{at + 1}_@ = Sin(s{at}_@)" for at in range(28))
    return chain(nodes, f"s0_@ = Add(IN, x@) {sines} OUT = Identity(s28_@)", inputs=inputs)


@family
def identical_constants(nodes: int) -> str:
    link = "c@ = Constant<value=float[4] {1,2,3,4}>() a@ = Add(IN, c@) OUT = Sin(a@)"
    return chain(nodes, link)


@family
def similar_constants(nodes: int) -> str:
    """Large ones that differ only in their last element."""
    constant = "c@ = Constant<value=float[1100,1] {" + "0," * 1099 + "@}>()"
    link = constant + " a@ = Add(IN, c@) b@ = ReduceMax(a@, first) c_@ = Sin(b@) d@ = Cos(c_@)"
    link += " e@ = Sin(d@) f@ = Cos(e@) g@ = Sin(f@) h@ = Cos(g@) OUT = Identity(h@)"
    return chain(nodes, link, "int64[1] first = {0}", "float[1,4] x")


BRANCHES = (
    "then_branch=t () => (float[?,?] t@) { i@ = Identity(IN) t@ = Sin(i@) }, "
    "else_branch=e () => (float[?,?] e@) { s@ = Sin(x) e@ = Add(IN, s@) }"
)


@family
def many_ifs(nodes: int) -> str:
    return chain(nodes, f"OUT = If<{BRANCHES}>(c)", inputs="float[N,4] x, bool c")


@family
def constant_ifs(nodes: int) -> str:
    return chain(nodes, f"OUT = If<{BRANCHES}>(c)", "bool c = {1}")


@family
def many_loops(nodes: int) -> str:
    body = (
        "b (int64 i@, bool c@, float[?,?] s@) => (bool d@, float[?,?] t@) "
        "{ d@ = Identity(c@) j@ = Identity(s@) t@ = Sin(j@) }"
    )
    return chain(nodes, f"OUT = Loop<body={body}>(two, on, IN)", "int64 two = {2}, bool on = {1}")


@family
def many_calls(nodes: int) -> str:
    header = '<domain: "local", opset_import: ["": 18]>'
    return (
        chain(nodes, "OUT = local.f(IN)") + header + "f (a) => (c) { b = Identity(a) c = Sin(b) }"
    )


@family
def many_functions(nodes: int) -> str:
    header = '<domain: "local", opset_import: ["": 18]>'
    body = "(a) => (c) { b = Identity(a) c = Sin(b) }"
    functions = "\n".join(f"{header} f{at} {body}" for at in range(nodes // 3))
    return chain(nodes // 3, "OUT = local.f@(IN)") + functions
