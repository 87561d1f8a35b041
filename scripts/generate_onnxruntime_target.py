"""Rewrite the table of operators in targets/onnxruntime.target from the installed ONNX Runtime.

    python scripts/generate_onnxruntime_target.py [--check]

The table comes from the runtime's own schemas and from the kernel registry of its CPU provider.
Two things go beyond the registry: where there is no kernel for float16 the runtime computes in
float, and it inlines an operator that the standard defines by others. Whether that works at an
opset and a type is found by loading such a node. With --check nothing is written, and the exit
status is 1 if the file is out of date.
"""

import argparse
import itertools
import os
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime
from onnx import helper
from onnxruntime.capi import _pybind_state as registry

TARGET = Path(__file__).resolve().parents[1] / "targets" / "onnxruntime.target"
PART = re.compile(r"(# Generated from [^\n]*\n).*?(# End of what is generated)", re.DOTALL)
FIRST_OPSET = 7
OPEN_END = 2**31 - 1
STANDARD = [schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain]
KERNELS = [k for k in registry.get_all_opkernel_def() if k.provider == "CPUExecutionProvider"]
IN_KERNELS = {name for k in KERNELS for names in k.type_constraints.values() for name in names}
# The element types that any kernel takes.
TYPES = {
    name.lower(): number
    for name, number in onnx.TensorProto.DataType.items()
    if f"tensor({name.lower()})" in IN_KERNELS
}
# What a node of a function needs to load, besides its types.
REQUIRED: dict[str, dict[str, Any]] = {
    "GroupNormalization": {"num_groups": 1},
    "LinearAttention": {"q_num_heads": 1, "kv_num_heads": 1, "update_rule": "linear"},
}
SHAPES = {"CausalConvWithState": [2, 1, 2]}
# It is inlined, but no node without a body shows that.
ALWAYS_RUNS = "SequenceMap"
# Their values need not share a type.
CONTROL_FLOW = ("If", "Loop", "Scan")

Types = frozenset[str]
# For each type variable, the types that it may take.
Signature = dict[str, Types]


@dataclass(frozen=True)
class Span:
    """Opsets at which an operator runs on these types of data, and not on those."""

    first: int
    last: int
    runs: Types
    lacks: Types


def element_types(names: Iterable[str]) -> Types:
    """A sequence or an optional counts as its elements."""
    found = (re.search(r"tensor\((\w+)\)", name) for name in names)
    return frozenset(match[1] for match in found if match and match[1] in TYPES)


def loads(node: onnx.NodeProto, types: list[str], opset: int, ir_version: int = 10) -> bool:
    shape = SHAPES.get(node.op_type)
    inputs = [
        helper.make_tensor_value_info(name, TYPES[element], shape)
        for name, element in zip(node.input, types, strict=True)
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    model = helper.make_model(
        helper.make_graph([node], "probe", inputs, outputs),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=ir_version,
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception:  # Its errors share no narrower base class.
        return False
    return True


def newest_versions() -> tuple[int, int]:
    """The last opset and IR version that load."""
    relu = helper.make_node("Relu", ["x"], ["y"])
    opset = next(n for n in itertools.count(FIRST_OPSET) if not loads(relu, ["float"], n + 1))
    return opset, next(n for n in itertools.count(10) if not loads(relu, ["float"], opset, n + 1))


class Operator:
    """One operator of the default domain, through all its versions."""

    def __init__(self, name: str, schemas: list[Any], kernels: list[Any]) -> None:
        self.name = name
        self._schemas = sorted(schemas, key=lambda schema: schema.since_version)
        self._kernels = kernels
        self._standard = [schema for schema in STANDARD if schema.name == name]
        self._is_function = any(
            schema.has_function or schema.has_context_dependent_function
            for schema in self._standard
        )

    def is_standard_at(self, opset: int) -> bool:
        return any(schema.since_version <= opset for schema in self._standard)

    def schema_at(self, opset: int) -> Any:
        earlier = [schema for schema in self._schemas if schema.since_version <= opset]
        return earlier[-1] if earlier and not earlier[-1].deprecated else None

    def allowed(self, schema: Any) -> Signature:
        signature = {
            each.type_param_str: element_types(each.allowed_type_strs)
            for each in schema.type_constraints
        }
        fixed = (each.typeStr for each in [*schema.inputs, *schema.outputs])
        return {name: element_types([name]) for name in fixed} | signature

    def data_variable(self, schema: Any) -> str:
        """That of the value whose type a target's `runs ... on` is about."""
        if self.name == "ConstantOfShape" or not schema.inputs:
            return str(schema.outputs[0].typeStr)
        return str(schema.inputs[1 if self.name == "Where" else 0].typeStr)

    def signatures(self, schema: Any) -> list[Signature]:
        """Those of the kernels that serve this version, within what its schema allows."""
        allowed, since = self.allowed(schema), schema.since_version
        found = []
        for kernel in self._kernels:
            first, last = kernel.version_range
            # An open range does not reach the versions that came after it was written.
            if first == since or first < since <= last < OPEN_END:
                own = {
                    name: element_types(types) for name, types in kernel.type_constraints.items()
                }
                widened = {n: t | {"float16"} if "float" in t else t for n, t in own.items()}
                found.append({n: types & widened.get(n, types) for n, types in allowed.items()})
        return found

    def is_inlined(self, schema: Any, opset: int, data_type: str) -> bool:
        if self.name == ALWAYS_RUNS:
            return True
        if not self._is_function:
            return False
        allowed, data = self.allowed(schema), self.data_variable(schema)
        optional = registry.schemadef.OpSchema.FormalParameterOption.Optional
        # Without its bounds, a Clip becomes an Identity.
        variables = [
            each.typeStr for each in schema.inputs if each.option != optional or self.name == "Clip"
        ]
        choices = ["int64", data_type, "float"]
        types = [
            data_type if name == data else next(t for t in choices if t in allowed[name])
            for name in variables
        ]
        inputs = [f"x{index}" for index in range(len(types))]
        outputs = [f"y{index}" for index in range(max(schema.min_output, 1))]
        node = helper.make_node(self.name, inputs, outputs, **REQUIRED.get(self.name, {}))
        return loads(node, types, opset)

    def spans(self, last_opset: int) -> list[Span]:
        """As few as will do: a type that a version does not allow may count either way."""
        spans: list[Span] = []
        for opset in range(FIRST_OPSET, last_opset + 1):
            if not (schema := self.schema_at(opset)):
                continue
            data = self.data_variable(schema)
            allowed = self.allowed(schema)[data]
            runs = frozenset().union(*(each[data] for each in self.signatures(schema)))
            runs |= {each for each in allowed - runs if self.is_inlined(schema, opset, each)}
            span = Span(opset, opset, runs, allowed - runs)
            last = spans[-1] if spans else None
            if last and not (last.runs & span.lacks or last.lacks & span.runs):
                span = Span(spans.pop().first, opset, last.runs | runs, last.lacks | span.lacks)
            spans.append(span)
        return spans

    def mixes(self, last_opset: int) -> Iterator[tuple[int, int, list[str]]]:
        """The mixes of types that have kernels, by range of opsets, where not all do."""
        if self._is_function or self.name in CONTROL_FLOW:
            return
        conditions = [
            (opset, self._mix_condition(schema))
            for opset in range(FIRST_OPSET, last_opset + 1)
            if (schema := self.schema_at(opset)) and self.is_standard_at(opset)
        ]
        for condition, group in itertools.groupby(conditions, key=lambda pair: pair[1]):
            opsets = [opset for opset, _ in group]
            if condition:
                yield opsets[0], opsets[-1], condition

    def _mix_condition(self, schema: Any) -> list[str]:
        allowed, data = self.allowed(schema), self.data_variable(schema)
        places = {schema.outputs[0].typeStr: "gives(y"}
        for index, each in reversed(list(enumerate(schema.inputs))):
            places[each.typeStr] = f"takes(y, {index}"
        signatures = [s for s in self.signatures(schema) if all(s[name] for name in places)]
        if not signatures:
            return []
        # `runs ... on` covers the data, so only how it combines with the others is left.
        allowed[data] = frozenset().union(*(each[data] for each in signatures))
        names = sorted(places, key=lambda name: places[name])
        boxes = merged([tuple(each[name] for name in names) for each in signatures])
        alternatives = [
            " and ".join(
                membership(places[name], types, allowed[name])
                for name, types in zip(names, box, strict=True)
                if types != allowed[name]
            )
            for box in boxes
        ]
        return alternatives if all(alternatives) else []


def merged(boxes: list[tuple[Types, ...]]) -> list[tuple[Types, ...]]:
    """Joins the products of sets that differ in at most one factor."""
    for a, b in itertools.combinations(range(len(boxes)), 2):
        pairs = list(zip(boxes[a], boxes[b], strict=True))
        if sum(x != y for x, y in pairs) <= 1:
            rest = [box for index, box in enumerate(boxes) if index not in (a, b)]
            return merged([tuple(x | y for x, y in pairs), *rest])
    return sorted(boxes, key=lambda box: [listed(types) for types in box])


def listed(types: Types) -> str:
    return ", ".join(sorted(types, key=TYPES.__getitem__))


def membership(call: str, types: Types, allowed: Types) -> str:
    if len(allowed - types) < len(types):
        return f"not {call}, [{listed(allowed - types)}])"
    return f"{call}, [{listed(types)}])"


def limit(name: str, bounds: str, mixes: list[str]) -> str:
    """A step for each mix. An omitted input or an unknown type leaves the node alone."""
    negations = (
        mix.removeprefix("not ")
        if mix.startswith("not ") and " and " not in mix
        else f"not ({mix})"
        for mix in mixes
    )
    head = f'refuse "it has no {name} for these types":\n    y: {name}() if {bounds}\n'
    return head + "".join(statement(f"    if {negation}") for negation in negations)


def statement(text: str) -> str:
    return textwrap.fill(text, 100, subsequent_indent="    ", break_long_words=False) + "\n"


def table() -> str:
    last_opset, last_ir_version = newest_versions()
    schemas, kernels = defaultdict(list), defaultdict(list)
    for schema in registry.get_all_operator_schema():
        schemas[schema.domain, schema.name].append(schema)
    for kernel in KERNELS:
        kernels[kernel.domain, kernel.op_name].append(kernel)

    names_by_ending, limits = defaultdict(list), []
    for name in sorted(name for domain, name in schemas if not domain and name != "Constant"):
        if name.startswith("Memcpy"):
            continue
        operator = Operator(name, schemas["", name], kernels["", name])
        spans = operator.spans(last_opset)
        for span in spans:
            ending = f" on {listed(span.runs)}" if span.lacks else ""
            is_standard = operator.is_standard_at(span.first)
            if len(spans) > 1 or (not is_standard and span.last < last_opset):
                ending += f" at {span.first}" + f" to {span.last}" * (span.last > span.first)
            if span.runs:
                names_by_ending[ending].append(name if is_standard else f'"{name}"')
        for first, last, mixes in operator.mixes(last_opset):
            bounds = f"opset() >= {first}" + f" and opset() <= {last}" * (last < last_opset)
            limits.append(limit(name, bounds, mixes))

    contrib = [
        f'"{domain}::{name}"' for domain, name in sorted(kernels) if domain == "com.microsoft"
    ]
    release = ".".join(onnxruntime.__version__.split(".")[:2])
    return "".join(
        [
            f'runtime "ONNX Runtime {release}"\n',
            f"opsets {FIRST_OPSET} to {last_opset}\nir to {last_ir_version}\n",
            statement(f"types {listed(frozenset(TYPES))}") + "\n",
            *(statement(f"runs {', '.join(n)}{end}") for end, n in sorted(names_by_ending.items())),
            statement(f"runs {', '.join(contrib)}"),
            "\ndefine gives(y, types) = length(without([type(y)], types)) == 0\n",
            "define takes(y, index, types) = gives(input(y, index), types)\n",
            *limits,
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    old = TARGET.read_text(encoding="utf-8")
    new = PART.sub(lambda part: part[1] + table() + part[2], old)
    if new == old:
        return 0
    print(f"{TARGET.name} is out of date" if arguments.check else f"wrote {TARGET.name}")
    if not arguments.check:
        TARGET.write_text(new, encoding="utf-8")
    return int(arguments.check)


if __name__ == "__main__":
    sys.exit(main())
