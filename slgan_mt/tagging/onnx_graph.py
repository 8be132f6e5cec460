"""The packed encoder and the heads as an ONNX graph, with ONNX Runtime's own operators where they are faster.

Like the encoder, it takes a flat batch and computes nothing for padding: `pieces` and `positions` [tokens] and the
windows' `lengths` give `logits` [tokens, tags of every task].
"""

from collections.abc import Mapping
from functools import cache, partial, reduce
from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from slgan_mt.errors import InputError
from slgan_mt.model.encoder import EncoderSizes
from slgan_mt.model.student import PAIR_MULTIPLIER, StudentSizes
from slgan_mt.storage.spec import Weights, as_array

_RUNTIME = "com.microsoft"
_MOST_BYTES = 2**31 - 2**24  # of one protobuf message, less room for the nodes
# Without VNNI, x86 adds two products of a byte and a weight in 16 bits, which larger weights would overflow.
_LARGEST_WEIGHT = 63


class GraphWriter:
    def __init__(self, weights: Weights, sizes: EncoderSizes | StudentSizes, means: Mapping[str, Tensor]) -> None:
        """The linear layers named in `means`, which holds their mean inputs, are written in int8."""
        self._weights = {name: as_array(weight) for name, weight in weights.items()}
        self._sizes, self._means = sizes, means
        self._names = map("v{}".format, count())
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def model(self, tasks: int) -> bytes:
        sizes = self._sizes
        features = self._student(sizes) if isinstance(sizes, StudentSizes) else self._transformer(sizes)
        hidden = [self._node("Relu", self._linear(features, f"heads.{task}.hidden")) for task in range(tasks)]
        logits = [self._linear(hidden[task], f"heads.{task}.output") for task in range(tasks)]
        self._nodes.append(helper.make_node("Concat", logits, ["logits"], axis=1))
        if sum(len(constant.raw_data) for constant in self._constants) > _MOST_BYTES:
            raise InputError("The model would be over ONNX's limit of 2 GB." + " Try --int8." * (not self._means))
        shapes = {"pieces": "tokens", "positions": "tokens", "lengths": "windows"}
        if isinstance(sizes, StudentSizes):
            shapes = {"pieces": "tokens", "positions": "tokens", "remaining": "tokens"}
        inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, [size]) for name, size in shapes.items()]
        graph = helper.make_graph(self._nodes, "slgan", inputs, [_matrix("logits")], self._constants)
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_RUNTIME, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()

    def _student(self, sizes: StudentSizes) -> str:
        """`remaining` counts the tokens after each in its window."""
        column, zero, one = np.array([1]), np.array(0), np.array(1)
        tokens = self._node("Squeeze", self._node("Shape", "pieces"))
        rows = self._node("Unsqueeze", self._node("Range", zero, tokens, one), column)
        firsts = self._node("Sub", rows, self._node("Unsqueeze", "positions", column))
        lasts = self._node("Add", rows, self._node("Unsqueeze", "remaining", column))

        @cache
        def neighbours(*steps: int) -> str:
            return self._node("Min", self._node("Max", self._node("Add", rows, np.array(steps)), firsts), lasts)

        before = self._node("Gather", "pieces", self._node("Squeeze", neighbours(-1), column))
        hashes = self._node("Add", self._node("Mul", before, np.array(PAIR_MULTIPLIER)), "pieces")
        pairs = self._node(
            "Gather", self._weights["encoder.pairs.weight"], self._node("Mod", hashes, np.array(sizes.pairs))
        )
        pieces = self._node("Gather", self._weights["encoder.pieces.weight"], "pieces")
        hidden = self._linear(self._node("Concat", pieces, pairs, axis=1), "encoder.widen")
        for number, step in enumerate(sizes.dilations):
            mix = f"encoder.layers.{number}.mix"
            window = self._node("Flatten", self._node("Gather", hidden, neighbours(-step, 0, step)))
            mixed = self._node("Relu", self._node("Add", self._product(window, mix), self._bias(mix)))
            hidden = self._norm(f"encoder.layers.{number}.norm", mixed, hidden)
        return hidden

    def _transformer(self, sizes: EncoderSizes) -> str:
        embeddings = [
            self._node("Gather", self._weights[f"encoder.{name}.weight"], name) for name in ("pieces", "positions")
        ]
        hidden = self._norm("encoder.norm", *embeddings)
        if sizes.embedding != sizes.width:
            hidden = self._linear(hidden, "encoder.widen")
        for number in range(sizes.layers):
            qkv, mix, up, down = (f"encoder.layers.{number}.{part}" for part in ("qkv", "mix", "up", "down"))
            context = self._attention(self._product(hidden, qkv), self._bias(qkv), sizes.heads)
            hidden = self._norm(f"{mix}_norm", self._product(context, mix), self._bias(mix), hidden)
            inner = self._node("BiasGelu", self._product(hidden, up), self._bias(up), domain=_RUNTIME)
            hidden = self._norm(f"{down}_norm", self._product(inner, down), self._bias(down), hidden)
        return hidden

    def _attention(self, qkv: str, bias: np.ndarray, heads: int) -> str:
        """Within each window."""
        outer, self._nodes = self._nodes, []
        window, first_axis, parts = next(self._names), np.array([0]), [next(self._names) for _ in "qkv"]
        batched = self._node("Unsqueeze", window, first_axis)
        self._nodes.append(helper.make_node("Split", [batched], parts, axis=2, num_outputs=3))
        mixed = self._node("MultiHeadAttention", *parts, bias, num_heads=heads, domain=_RUNTIME)
        context = self._node("Squeeze", mixed, first_axis)
        body, self._nodes = helper.make_graph(self._nodes, "attention", [_matrix(window)], [_matrix(context)]), outer
        contexts = self._node("SequenceMap", self._node("SplitToSequence", qkv, "lengths"), body=body)
        return self._node("ConcatFromSequence", contexts, axis=0)

    def _norm(self, name: str, *terms: str | np.ndarray) -> str:
        """Of the terms' sum. ONNX Runtime's SkipLayerNormalization would be one node, but is slower."""
        inputs = reduce(partial(self._node, "Add"), terms), self._weights[f"{name}.weight"], self._bias(name)
        return self._node("LayerNormalization", *inputs, epsilon=self._sizes.epsilon)

    def _linear(self, values: str, name: str) -> str:
        """In fp32 always: only the heads and the widening come here, and they are small."""
        return self._node("Gemm", values, self._weights[f"{name}.weight"], self._bias(name), transB=1)

    def _product(self, values: str, name: str) -> str:
        """In int8 each token has a scale of its own, so that its result depends on no other text in the batch."""
        weight = self._weights[f"{name}.weight"].T
        if name not in self._means:
            return self._node("MatMul", values, weight)
        steps = np.maximum(np.abs(weight).max(0), np.float32(1e-12)) / _LARGEST_WEIGHT
        rounded = np.rint(weight / steps)
        # Rounding shifts the mean output, which is a third of the error. The bias, added later, takes that back.
        self._weights[f"{name}.bias"] = self._bias(name) + self._means[name].numpy() @ (weight - rounded * steps)
        peaks = self._node("ReduceMax", self._node("Abs", values), np.array([1]))
        step, zero = np.array(1 / 127, np.float32), np.array(128, np.uint8)
        codes = self._node("QuantizeLinear", self._node("Div", values, peaks), step, zero)
        inputs = codes, rounded.astype(np.int8), step, steps, zero
        return self._node("Mul", self._node("MatMulIntegerToFloat", *inputs, domain=_RUNTIME), peaks)

    def _bias(self, name: str) -> np.ndarray:
        return self._weights[f"{name}.bias"]

    def _node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, names, [output := next(self._names)], **attributes))
        return output

    def _constant(self, value: np.ndarray) -> str:
        self._constants.append(numpy_helper.from_array(value, name := next(self._names)))
        return name


def _matrix(name: str) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None])
