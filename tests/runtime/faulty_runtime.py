"""ONNX Runtime with planted faults: faulty_runtime.py LOG FAULT... MODEL INPUT_DIR OUTPUT_DIR

A fault is SYMPTOM:WHERE. WHERE is an operator, a pair PRODUCER+READER, or one of the words in
`has_fault`. A pair counts only where nothing else reads the value between them, as in a fusion.
No message says what the fault is. Each call adds a line to LOG.
"""

import os
import signal
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def graphs_in(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def nodes_at(graph, where):
    producer, _, reader = where.rpartition("+")
    nodes = [node for node in graph.node if node.op_type == reader]
    if not producer:
        return nodes
    reads = Counter(name for node in graph.node for name in node.input)
    reads.update(output.name for output in graph.output)
    fused = {n.output[0] for n in graph.node if n.op_type == producer and reads[n.output[0]] == 1}
    return [node for node in nodes if fused & set(node.input)]


def has_fault(model, path, where):
    if where == "opset":
        return model.opset_import[0].version > 13
    if where == "external":
        return Path(f"{path}.data").exists()
    if where == "dynamic":
        return any(a.dim_param for v in model.graph.input for a in v.type.tensor_type.shape.dim)
    if where == "shared":
        reads = Counter(name for node in model.graph.node for name in node.input)
        return any(reads[tensor.name] > 1 for tensor in model.graph.initializer)
    if where == "bool":
        return any(
            v.type.tensor_type.elem_type == onnx.TensorProto.BOOL for v in model.graph.output
        )
    return any(nodes_at(graph, where) for graph in graphs_in(model.graph))


def spoil(graph, node):
    result = node.output[0]
    node.output[0] = f"{result}.right"
    position = list(graph.node).index(node)
    graph.node.insert(position + 1, onnx.helper.make_node("Cos", node.output[:1], [result]))


def main(log, *arguments):
    *faults, path, inputs, outputs = arguments
    model = onnx.load(path)
    with Path(log).open("a") as file:
        print(len(model.graph.node), file=file)
    for symptom, where in (fault.split(":") for fault in faults):
        if symptom == "wrong":
            for graph in list(graphs_in(model.graph)):
                for node in nodes_at(graph, where):
                    spoil(graph, node)
        elif has_fault(model, path, where):
            if symptom == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            if symptom == "hang":
                signal.pause()
            sys.exit(f"error {len(where)}")

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [value.name for value in session.get_inputs()]
    feed = {name: np.load(f"{inputs}/input_{index}.npy") for index, name in enumerate(names)}
    for index, array in enumerate(session.run(None, feed)):
        np.save(f"{outputs}/output_{index}.npy", array)


if __name__ == "__main__":
    main(*sys.argv[1:])
