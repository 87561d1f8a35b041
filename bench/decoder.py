"""Writes a Llama-like decoder with a key-value cache, of any size, in little memory.

The graph is spelled as exporters spell it: computed Reshape targets, weights behind Transpose
nodes, a scale after the embedding and after the queries.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray

HEAD_SIZE = 64
# A prime, so that no two rows or weights begin alike.
POOL_ELEMENTS = 4_194_301


@dataclass(frozen=True)
class Design:
    layers: int
    width: int
    vocabulary: int
    half: bool = False
    file_per_weight: bool = False

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float16 if self.half else np.float32)

    def bytes_of_layer(self) -> int:
        return 13 * self.width**2 * self.dtype.itemsize

    def bytes_of_tables(self) -> int:
        return 2 * self.vocabulary * self.width * self.dtype.itemsize


class Weights:
    """Appends each weight to a data file at once, as stretches of one pool of random numbers."""

    def __init__(self, model: Path, design: Design) -> None:
        self.model = model
        self.design = design
        self.random = np.random.default_rng(0)
        self.pool = self.random.standard_normal(POOL_ELEMENTS, np.float32)
        self.tensors: list[onnx.TensorProto] = []

    def add(self, name: str, shape: list[int], mean: float = 0) -> str:
        values: NDArray[Any] = (mean + self.pool / shape[-1] ** 0.5).astype(self.design.dtype)
        location = name if self.design.file_per_weight else f"{self.model.name}.data"
        with (self.model.parent / location).open("ab") as file:
            offset = file.tell()
            missing = int(np.prod(shape))
            while missing:
                stretch = values[self.random.integers(POOL_ELEMENTS // 2) :][:missing]
                file.write(stretch.data)
                missing -= len(stretch)
            place = {"location": location, "offset": offset, "length": file.tell() - offset}
        tensor = onnx.TensorProto(name=name, dims=shape, data_location=onnx.TensorProto.EXTERNAL)
        tensor.data_type = onnx.helper.np_dtype_to_tensor_dtype(self.design.dtype)
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.tensors.append(tensor)
        return name


class Decoder:
    def __init__(self, design: Design, weights: Weights) -> None:
        self.design = design
        self.weights = weights
        self.lines: list[str] = []
        self.real = onnx.helper.np_dtype_to_tensor_dtype(design.dtype)

    def add(self, expression: str, name: str = "") -> str:
        name = name or f"v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def ints(self, *values: int) -> str:
        return self.add(f"Constant<value_ints={list(values)}>()")

    def number(self, value: float) -> str:
        single = self.add(f"Constant<value_float={value:f}>()")
        return self.add(f"Cast<to={self.real}>({single})")

    def linear(self, x: str, name: str, inputs: int, outputs: int) -> str:
        turned = self.add(f"Transpose<perm=[1,0]>({self.weights.add(name, [outputs, inputs])})")
        return self.add(f"MatMul({x}, {turned})")

    def normalize(self, x: str, name: str) -> str:
        square = self.add(f"Mul({x}, {x})")
        mean = self.add(f"ReduceMean<axes=[-1]>({square})")
        root = self.add(f"Sqrt({self.add(f'Add({mean}, {self.number(1e-4)})')})")
        gain = self.weights.add(name, [self.design.width], mean=1)
        return self.add(f"Mul({self.add(f'Div({x}, {root})')}, {gain})")

    def regroup(self, x: str, like: str, *tail: int) -> str:
        """To the batch and the length of `like`, followed by these sizes."""
        sizes = self.add(f"Shape({like})")
        front = self.add(f"Slice({sizes}, {self.ints(0)}, {self.ints(2)})")
        return self.add(f"Reshape({x}, {self.add(f'Concat<axis=0>({front}, {self.ints(*tail)})')})")

    def attention(self, x: str, layer: int) -> str:
        width = self.design.width
        heads = {}
        for part in ("query", "key", "value"):
            projected = self.linear(x, f"{part}_{layer}", width, width)
            if part == "query":
                projected = self.add(f"Mul({projected}, {self.number(HEAD_SIZE**-0.5)})")
            split = self.regroup(projected, x, width // HEAD_SIZE, HEAD_SIZE)
            heads[part] = self.add(f"Transpose<perm=[0,2,1,3]>({split})")
            if part != "query":
                joined = f"Concat<axis=2>(past_{part}_{layer}, {heads[part]})"
                heads[part] = self.add(joined, f"present_{part}_{layer}")
        keys = self.add(f"Transpose<perm=[0,1,3,2]>({heads['key']})")
        scores = self.add(f"MatMul({heads['query']}, {keys})")
        shares = self.add(f"Softmax({self.add(f'Add({scores}, penalty)')})")
        mixed = self.add(f"MatMul({shares}, {heads['value']})")
        merged = self.regroup(self.add(f"Transpose<perm=[0,2,1,3]>({mixed})"), x, width)
        return self.linear(merged, f"output_{layer}", width, width)

    def feed_forward(self, x: str, layer: int) -> str:
        width = self.design.width
        gate = self.linear(x, f"gate_{layer}", width, 3 * width)
        opened = self.add(f"Mul({gate}, {self.add(f'Sigmoid({gate})')})")
        inner = self.add(f"Mul({opened}, {self.linear(x, f'up_{layer}', width, 3 * width)})")
        return self.linear(inner, f"down_{layer}", 3 * width, width)

    def write_nodes(self) -> None:
        width, vocabulary = self.design.width, self.design.vocabulary
        mask = self.add(f"Unsqueeze(attention_mask, {self.ints(1, 2)})")
        hidden = self.add(f"Sub({self.number(1)}, {self.add(f'Cast<to={self.real}>({mask})')})")
        self.add(f"Mul({hidden}, {self.number(-1e4)})", "penalty")
        x = self.add(f"Gather({self.weights.add('embedding', [vocabulary, width])}, input_ids)")
        x = self.add(f"Mul({x}, {self.number(width**0.5)})")
        for layer in range(self.design.layers):
            x = self.add(f"Add({x}, {self.attention(self.normalize(x, f'first_{layer}'), layer)})")
            change = self.feed_forward(self.normalize(x, f"second_{layer}"), layer)
            x = self.add(f"Add({x}, {change})")
        logits = self.linear(self.normalize(x, "last"), "head", width, vocabulary)
        self.add(f"Identity({logits})", "logits")

    def text(self) -> str:
        real = "float16" if self.design.half else "float"

        def caches(time: str, length: str) -> str:
            shape = f"[batch,{self.design.width // HEAD_SIZE},{length},{HEAD_SIZE}]"
            return ", ".join(
                f"{real}{shape} {time}_{part}_{layer}"
                for layer in range(self.design.layers)
                for part in ("key", "value")
            )

        return (
            '<ir_version: 8, opset_import: ["": 17]> decoder ('
            "int64[batch,length] input_ids, int64[batch,total] attention_mask, "
            f"{caches('past', 'past')}) => ({real}[batch,length,{self.design.vocabulary}] logits, "
            f"{caches('present', 'total')}) {{ {' '.join(self.lines)} }}"
        )


def write_decoder(path: Path, design: Design) -> None:
    """The folder must hold none of its data files yet."""
    weights = Weights(path, design)
    decoder = Decoder(design, weights)
    decoder.write_nodes()
    model = onnx.parser.parse_model(decoder.text())
    model.graph.initializer.extend(weights.tensors)
    path.write_bytes(model.SerializeToString())
