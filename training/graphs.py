"""Writes the ONNX graphs of the two encoders.

The models are published as safetensors only. A graph holds no weights: each one is a range of bytes in the pinned
file. Several sequences are packed end to end in one run, kept apart by `mask`, so nothing is spent on padding.
"""

import json
import math
import struct
from typing import Any

import numpy as np
import onnx
import torch
from models import ASSETS, PINS, folder
from onnx import TensorProto, helper, numpy_helper
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

LONGEST = 512


class Graph:
    """An encoder's graph under construction. Values are named by strings."""

    def __init__(self, role: str) -> None:
        self.role = role
        self.config = json.loads((folder(role) / "config.json").read_text())
        self.heads = self.config["num_attention_heads"]
        self.width = self.config["hidden_size"]
        with (folder(role) / "model.safetensors").open("rb") as file:
            (length,) = struct.unpack("<Q", file.read(8))
            self.header = json.loads(file.read(length))
        self.start = 8 + length
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[TensorProto] = []

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """Adds an operator."""
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, value: Any, dtype: type = np.int64) -> str:
        """Adds a small constant."""
        name = f"t{len(self.tensors)}"
        self.tensors.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def weight(self, key: str) -> str:
        """Refers to a tensor of the safetensors file."""
        entry = self.header[key]
        begin, end = entry["data_offsets"]
        half = entry["dtype"] == "F16"
        tensor = TensorProto(name=f"t{len(self.tensors)}", dims=entry["shape"], data_location=TensorProto.EXTERNAL)
        tensor.data_type = TensorProto.FLOAT16 if half else TensorProto.FLOAT
        for field, value in (("location", "weights.data"), ("offset", self.start + begin), ("length", end - begin)):
            tensor.external_data.add(key=field, value=str(value))
        self.tensors.append(tensor)
        return self.op("Cast", tensor.name, to=TensorProto.FLOAT) if half else tensor.name

    def pair(self, key: str) -> tuple[str, str]:
        """A layer's weight and bias."""
        return self.weight(f"{key}.weight"), self.weight(f"{key}.bias")

    def linear(self, x: str, layer: tuple[str, str]) -> str:
        """`Gemm` reads the stored layout; a transposed copy would double the memory."""
        return self.op("Gemm", x, *layer, transB=1)

    def norm(self, x: str, key: str) -> str:
        """Layer normalisation."""
        return self.op("LayerNormalization", x, *self.pair(key), epsilon=self.config["layer_norm_eps"])

    def split(self, x: str, perm: tuple[int, ...] = (1, 0, 2)) -> str:
        """[tokens, width] as [heads, tokens, width / heads]."""
        shape = self.constant([-1, self.heads, self.width // self.heads])
        return self.op("Transpose", self.op("Reshape", x, shape), perm=perm)

    def scaled(self, queries: str, terms: int) -> str:
        """Scales attention scores that are a sum of `terms` products, at the queries, where there is less to scale."""
        return self.op("Mul", queries, self.constant(1 / math.sqrt(terms * self.width // self.heads), np.float32))

    def finish_layer(self, x: str, scores: str, values: str, key: str) -> str:
        """All that follows the attention scores."""
        weights = self.op("Softmax", self.op("Add", scores, "mask"), axis=-1)
        mixed = self.op("Transpose", self.op("MatMul", weights, self.split(values)), perm=(1, 0, 2))
        mixed = self.op("Reshape", mixed, self.constant([-1, self.width]))
        mixed = self.linear(mixed, self.pair(f"{key}.attention.output.dense"))
        x = self.norm(self.op("Add", mixed, x), f"{key}.attention.output.LayerNorm")
        inner = self.op("Gelu", self.linear(x, self.pair(f"{key}.intermediate.dense")))
        outer = self.linear(inner, self.pair(f"{key}.output.dense"))
        return self.norm(self.op("Add", outer, x), f"{key}.output.LayerNorm")

    def save(self, states: list[str], rest: str) -> None:
        """One row a sequence: its pooled states at the pinned layers, then `rest`."""
        pooled = [self.op("MatMul", "pool", states[layer]) for layer in PINS[self.role]["layers"]]
        self.nodes.append(helper.make_node("Concat", [*pooled, rest], ["rows"], axis=1))
        value = helper.make_tensor_value_info
        inputs = [
            value("ids", TensorProto.INT32, ["tokens"]),
            value("positions", TensorProto.INT32, ["tokens"]),
            value("mask", TensorProto.FLOAT, ["tokens", "tokens"]),
            value("pool", TensorProto.FLOAT, ["sequences", "tokens"]),
            value("starts", TensorProto.INT32, ["sequences"]),
        ]
        output = value("rows", TensorProto.FLOAT, ["sequences", "features"])
        graph = helper.make_graph(self.nodes, self.role, inputs, [output], self.tensors)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
        (ASSETS / f"{self.role}.onnx").write_bytes(model.SerializeToString())


def reader() -> None:
    """BERT."""
    g = Graph("reader")
    words = g.op("Gather", g.weight("embeddings.word_embeddings.weight"), "ids")
    places = g.op("Gather", g.weight("embeddings.position_embeddings.weight"), "positions")
    kind = g.op("Gather", g.weight("embeddings.token_type_embeddings.weight"), g.constant(0))
    states = [g.norm(g.op("Add", g.op("Add", words, places), kind), "embeddings.LayerNorm")]
    for layer in range(g.config["num_hidden_layers"]):
        key, x = f"encoder.layer.{layer}", states[-1]
        q, k, v = (g.linear(x, g.pair(f"{key}.attention.self.{name}")) for name in ("query", "key", "value"))
        states.append(g.finish_layer(x, g.op("MatMul", g.split(g.scaled(q, 1)), g.split(k, (1, 2, 0))), v, key))
    g.save(states, g.op("MatMul", "pool", states[-1]))


def judge() -> None:
    """DeBERTa-v3. Its projections of relative positions are constant, so the runtime computes them once, at load."""
    g = Graph("judge")
    span = g.config["position_buckets"]
    buckets = make_log_bucket_position(torch.arange(1 - LONGEST, LONGEST), span, LONGEST).long()
    table = g.constant((buckets + span).clamp(0, 2 * span - 1).numpy(), np.int32)
    rows, columns = (g.op("Unsqueeze", "positions", g.constant([axis])) for axis in (1, 0))
    distance = g.op("Add", g.op("Sub", rows, columns), g.constant(LONGEST - 1, np.int32))
    by_query = g.op("Expand", g.op("Gather", table, distance), g.constant([g.heads, 1, 1]))
    by_key = g.op("Transpose", by_query, perm=(0, 2, 1))
    relative = g.norm(g.weight("deberta.encoder.rel_embeddings.weight"), "deberta.encoder.LayerNorm")
    words = g.op("Gather", g.weight("deberta.embeddings.word_embeddings.weight"), "ids")
    states = [g.norm(words, "deberta.embeddings.LayerNorm")]
    for layer in range(g.config["num_hidden_layers"]):
        key, x = f"deberta.encoder.layer.{layer}", states[-1]
        to_q, to_k, to_v = (g.pair(f"{key}.attention.self.{name}_proj") for name in ("query", "key", "value"))
        q, k = g.split(g.scaled(g.linear(x, to_q), 3)), g.split(g.linear(x, to_k))
        place_q = g.split(g.scaled(g.linear(relative, to_q), 3), (1, 2, 0))
        place_k = g.split(g.linear(relative, to_k), (1, 2, 0))
        content = g.op("MatMul", q, g.op("Transpose", k, perm=(0, 2, 1)))
        to_place = g.op("GatherElements", g.op("MatMul", q, place_k), by_query, axis=2)
        from_place = g.op("GatherElements", g.op("MatMul", k, place_q), by_key, axis=2)
        scores = g.op("Add", g.op("Add", content, to_place), g.op("Transpose", from_place, perm=(0, 2, 1)))
        states.append(g.finish_layer(x, scores, g.linear(x, to_v), key))
    first = g.op("Gelu", g.linear(g.op("Gather", states[-1], "starts"), g.pair("pooler.dense")))
    g.save(states, g.linear(first, g.pair("classifier")))


if __name__ == "__main__":
    reader()
    judge()
