"""Writes ONNX graphs, in float64 throughout."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from rboost import _core
from rboost._core import LEAST_GAP
from rboost._fitted import Fitted
from rboost._interop.errors import UnsupportedError
from rboost._interop.forest import Forest, Nodes
from rboost._interop.schema import LIGHTGBM_ZERO, ForeignSchema
from rboost._messages import require
from rboost._schema import Schema

_ML = "ai.onnx.ml"
_OPSETS = {"": 21, _ML: 5}
_IR_VERSION = 10
_BELOW, _MEMBER = 1, 6


def write_onnx(fitted: Fitted, path: Path) -> None:
    """Write a graph from the matrix ``X`` to ``prediction`` and ``raw``."""
    onnx = require("onnx", "onnx")
    forest, schema, graph = Forest.to_export(fitted), fitted.schema, _Graph(onnx)
    n_outputs = len(forest.base_score)
    sums = graph.add("TreeEnsemble", _encoded(graph, schema), **_ensemble(forest, schema))
    raw = graph.add("Add", sums, forest.base_score)
    results = {"prediction": _linked(graph, raw, forest.link, n_outputs), "raw": raw}
    for name, result in results.items():
        shape = np.array([-1, n_outputs] if n_outputs > 1 else [-1])
        graph.add("Reshape", result, shape, output=name)

    def matrix(name: str, *width: int) -> Any:
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, ["rows", *width])

    outputs = [matrix(name, n_outputs) if n_outputs > 1 else matrix(name) for name in results]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(
            graph.nodes, "rboost", [matrix("X", schema.n_features)], outputs, graph.constants
        ),
        opset_imports=[onnx.helper.make_opsetid(*entry) for entry in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="rboost",
        producer_version=_core.__version__,
    )
    described = {"feature_names": schema.names, "levels": schema.levels}
    onnx.helper.set_model_props(model, {key: json.dumps(v) for key, v in described.items()})
    _core.write_whole(path, model.SerializeToString())


class _Graph:
    """Collects nodes. An input that is not a name becomes a constant."""

    def __init__(self, onnx: Any) -> None:
        self._onnx = onnx
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        tensor = self._onnx.numpy_helper.from_array
        names = [v if isinstance(v, str) else self._constant(np.asarray(v)) for v in inputs]
        output = output or f"{operator}_{len(self.nodes)}"
        domain = _ML if operator in ("TreeEnsemble", "LabelEncoder") else ""
        attributes = {
            k: tensor(v) if isinstance(v, np.ndarray) else v for k, v in attributes.items()
        }
        node = self._onnx.helper.make_node(operator, names, [output], domain=domain, **attributes)
        self.nodes.append(node)
        return output

    def column(self, matrix: str, position: int) -> str:
        return self.add("Gather", matrix, [position], axis=1)

    def _constant(self, values: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(self._onnx.numpy_helper.from_array(values, name))
        return name


def _encoded(graph: _Graph, schema: Schema) -> str:
    """Append each categorical feature's level numbers to ``X``, with NaN for unknown levels."""
    parts = ["X"]
    if isinstance(schema, ForeignSchema) and schema.zero_is_missing:
        is_zero = graph.add("LessOrEqual", graph.add("Abs", "X"), LIGHTGBM_ZERO)
        parts = [graph.add("Where", is_zero, np.nan, "X")]
    for at, levels in schema.levels.items():
        column, unknown = graph.column("X", at), np.nan
        if isinstance(schema, ForeignSchema):
            keys = schema.codes(at)
            if schema.source == "lightgbm":  # It rounds towards 0, which matters only above -1.
                column = graph.add(
                    "Where", graph.add("Greater", column, -1.0), graph.add("Abs", column), column
                )
            column = graph.add("Floor", column)
            unknown = len(levels) - 1 if at in schema.unnamed else np.nan
        else:
            is_text = any(isinstance(level, str) for level in levels)
            if not is_text and not _are_apart_in_float64(levels):
                raise UnsupportedError(
                    f"feature {at} has levels that ONNX's float64 input cannot tell apart; "
                    "convert them to text before fitting"
                )
            keys = np.arange(len(levels)) if is_text else np.array(levels)
        encoder: dict[str, Any] = {
            "keys_tensor": np.append(keys, np.nan).astype(np.float64),
            "values_tensor": np.append(np.arange(len(levels)), np.nan),
            "default_tensor": np.array([unknown], np.float64),
        }
        parts.append(graph.add("LabelEncoder", column, **encoder))
    return graph.add("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]


def _are_apart_in_float64(levels: list[Any]) -> bool:
    return len({float(level) for level in levels if abs(level) <= sys.float_info.max}) == len(
        levels
    )


def _ensemble(forest: Forest, schema: Schema) -> dict[str, Any]:
    """Write the attributes of a TreeEnsemble, which lists splits and leaves apart."""
    appended = {at: schema.n_features + place for place, at in enumerate(schema.levels)}
    lists: dict[str, list[Any]] = defaultdict(list)
    for tree in [*forest.trees()] or [Nodes.leaf(0)]:
        is_leaf = tree.left < 0
        splits = np.flatnonzero(~is_leaf)
        ids = np.where(
            is_leaf,
            len(lists["leaf_weights"]) + np.cumsum(is_leaf) - 1,
            len(lists["nodes_modes"]) + np.cumsum(~is_leaf) - 1,
        )
        if not len(splits):  # A lone leaf needs a split, whose branches both lead to it.
            splits = np.array([0])
        lists["tree_roots"].append(len(lists["nodes_modes"]))
        for branch, children in (("true", tree.left), ("false", tree.right)):
            lists[f"nodes_{branch}nodeids"] += ids[children[splits]].tolist()
            lists[f"nodes_{branch}leafs"] += is_leaf[children[splits]].astype(int).tolist()
        for node, feature in zip(splits.tolist(), tree.feature[splits].tolist(), strict=True):
            is_categorical = node in tree.categories
            lists["nodes_modes"].append(_MEMBER if is_categorical else _BELOW)
            lists["nodes_featureids"].append(
                appended[feature] if is_categorical else max(feature, 0)
            )
            if is_categorical:
                # A set may not be empty, so a number that no level has stands in.
                members = tree.categories[node].tolist() or [len(schema.levels[feature])]
                lists["membership_values"] += [*members, np.nan]
        lists["nodes_splits"] += tree.threshold[splits].tolist()
        lists["nodes_missing_value_tracks_true"] += tree.missing_left[splits].astype(int).tolist()
        lists["leaf_weights"] += tree.value[is_leaf].tolist()
        lists["leaf_targetids"] += [tree.output] * np.count_nonzero(is_leaf)
    attributes: dict[str, Any] = {**lists, "n_targets": len(forest.base_score)}
    for name in lists.keys() & {"nodes_splits", "leaf_weights", "membership_values"}:
        attributes[name] = np.array(lists[name], np.float64)
    return attributes | {"nodes_modes": np.array(lists["nodes_modes"], np.uint8)}


def _linked(graph: _Graph, raw: str, link: str | list[str], n_outputs: int) -> str:
    add = graph.add
    if isinstance(link, list):
        columns = [_linked(graph, graph.column(raw, at), one, 1) for at, one in enumerate(link)]
        return add("Concat", *columns, axis=1)
    if link == "log":
        return add("Exp", raw)
    if link == "logit":  # onnxruntime's Sigmoid loses the digits of small probabilities.
        return add("Div", 1.0, add("Add", 1.0, add("Exp", add("Neg", raw))))
    if link == "softmax":
        return add("Softmax", raw, axis=1)
    if link == "step":
        return add("Where", add("Greater", raw, 0.0), 1.0, 0.0)
    if link == "signed_square":
        return add("Mul", raw, add("Abs", raw))
    if link == "sorted":
        smallest = add("TopK", raw, [n_outputs], axis=1, largest=0)
        graph.nodes[-1].output.append("order")
        return smallest
    if link in ("softplus", "gaps"):  # onnxruntime has no Softplus for float64.
        tail = add("Log", add("Add", 1.0, add("Exp", add("Neg", add("Abs", raw)))))
        softplus = add("Add", add("Max", raw, 0.0), tail)
        if link == "softplus":
            return softplus
        steps = add("Where", np.arange(n_outputs) == 0, raw, add("Add", softplus, LEAST_GAP))
        return add("CumSum", steps, 1)
    return {"identity": raw}[link]
