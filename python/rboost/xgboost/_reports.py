"""A booster's trees as importances, text and tables, in XGBoost's forms."""

import json
from abc import ABC, abstractmethod
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from rboost._interop.forest import Forest
from rboost._interop.to_xgboost import tree_documents
from rboost._messages import unknown
from rboost.xgboost._learner import Learner

_IMPORTANCES = ("weight", "gain", "cover", "total_gain", "total_cover")


class Node(NamedTuple):
    """A node as XGBoost reports it. A leaf has no `feature`, and its value as `condition`."""

    number: int
    depth: int
    feature: str | None
    condition: float | list[int]
    yes: int
    no: int
    missing: int
    gain: float
    cover: float

    def label(self) -> str:
        """Write the test that leads to `yes`, or the leaf's value."""
        if isinstance(self.condition, list):
            return f"{self.feature}:{{{','.join(map(str, self.condition))}}}"
        return f"{'leaf=' if self.feature is None else self.feature + '<'}{self.condition:.9g}"


class Reports(ABC):
    """The methods of `Booster` that describe its trees. `fmap` is a file of feature names."""

    @abstractmethod
    def _require_fit(self) -> Learner: ...

    def get_score(
        self, fmap: str | PathLike[str] = "", importance_type: str = "weight"
    ) -> dict[str, float]:
        """Rate each feature that is used: by its splits' number, or their gain or cover."""
        if importance_type not in _IMPORTANCES:
            raise ValueError(unknown("importance_type", importance_type, _IMPORTANCES))
        model, names = self._require_fit().model, self._names(fmap)
        counts, totals = np.zeros(len(names)), np.zeros(len(names))
        for tree in map(model.tree, range(model.n_trees)):
            is_split = tree["left"] >= 0
            amounts = tree["cover"] if importance_type.endswith("cover") else 2 * tree["gain"]
            np.add.at(counts, tree["feature"][is_split], 1)
            np.add.at(totals, tree["feature"][is_split], amounts[is_split])
        if importance_type in ("gain", "cover"):
            totals /= np.maximum(counts, 1)
        scores = counts if importance_type == "weight" else totals
        return {names[at]: float(scores[at]) for at in np.flatnonzero(counts)}

    def get_fscore(self, fmap: str | PathLike[str] = "") -> dict[str, float]:
        """Count each feature's splits."""
        return self.get_score(fmap)

    def get_dump(
        self, fmap: str | PathLike[str] = "", with_stats: bool = False, dump_format: str = "text"
    ) -> list[str]:
        """Describe each tree as ``"text"``, ``"json"`` or ``"dot"``."""
        writers = {"text": _as_text, "json": _as_json, "dot": as_dot}
        if dump_format not in writers:
            raise ValueError(unknown("dump_format", dump_format, writers))
        return [writers[dump_format](nodes, with_stats) for nodes in self._nodes(fmap)]

    def dump_model(
        self,
        fout: str | PathLike[str] | TextIO,
        fmap: str | PathLike[str] = "",
        with_stats: bool = False,
        dump_format: str = "text",
    ) -> None:
        """Write `get_dump` to a file."""
        trees = self.get_dump(fmap, with_stats, dump_format)
        if dump_format == "json":
            text = "[\n" + ",\n".join(trees) + "\n]"
        else:
            text = "".join(f"booster[{at}]:\n{tree}" for at, tree in enumerate(trees))
        if isinstance(fout, str | PathLike):
            Path(fout).write_text(text, encoding="utf-8")
        else:
            fout.write(text)

    def trees_to_dataframe(self, fmap: str | PathLike[str] = "") -> Any:
        """Return a pandas frame with a row for each node. A leaf's value is under ``Gain``."""
        import pandas as pd

        model, rows = self._require_fit().model, []
        for tree, nodes in enumerate(self._nodes(fmap)):
            output = model.tree(tree)["output"]
            for node in sorted(nodes):
                row: dict[str, Any] = {"Tree": tree, "Target": output, "Node": node.number}
                row |= {"ID": f"{tree}-{node.number}", "Feature": "Leaf", "Cover": node.cover}
                if node.feature is None:
                    row["Gain"] = node.condition
                else:
                    row |= {"Feature": node.feature, "Gain": node.gain}
                    row["Category" if isinstance(node.condition, list) else "Split"] = (
                        node.condition
                    )
                    for way in ("yes", "no", "missing"):
                        row[way.title()] = f"{tree}-{getattr(node, way)}"
                rows.append(row)
        columns = "Tree Target Node ID Feature Split Yes No Missing Gain Cover Category"
        return pd.DataFrame(rows, columns=columns.split())

    def _names(self, fmap: str | PathLike[str]) -> list[str]:
        schema = self._require_fit().schema
        if not fmap:
            return schema.names or [f"f{at}" for at in range(schema.n_features)]
        lines = [line.split() for line in Path(fmap).read_text(encoding="utf-8").splitlines()]
        names = {int(words[0]): words[1] for words in lines if words}
        return [names.get(at, f"f{at}") for at in range(schema.n_features)]

    def _nodes(self, fmap: str | PathLike[str]) -> list[list[Node]]:
        learner, names = self._require_fit(), self._names(fmap)
        return [
            _walk(tree, names) for tree in tree_documents(Forest.of(learner.model), learner.schema)
        ]


def _walk(tree: dict[str, Any], names: list[str]) -> list[Node]:
    """List the nodes of a tree in XGBoost's file form, depth first."""
    column = {key: values.tolist() for key, values in tree.items() if hasattr(values, "tolist")}
    sets = zip(*(column[f"categories_{p}"] for p in ("nodes", "segments", "sizes")), strict=True)
    listed = {node: column["categories"][start : start + size] for node, start, size in sets}
    nodes, waiting = [], [(0, 0)]
    while waiting:
        at, depth = waiting.pop()
        left, right = column["left_children"][at], column["right_children"][at]
        feature = names[column["split_indices"][at]] if left >= 0 else None
        condition = listed.get(at, column["split_conditions"][at])
        ways = (right, left) if at in listed else (left, right)
        missing = left if column["default_left"][at] else right
        stats = column["loss_changes"][at], column["sum_hessian"][at]
        nodes.append(Node(at, depth, feature, condition, *ways, missing, *stats))
        if left >= 0:
            waiting += [(right, depth + 1), (left, depth + 1)]
    return nodes


def _stats(node: Node, with_stats: bool) -> dict[str, float]:
    gain = {} if node.feature is None else {"gain": node.gain}
    return gain | {"cover": node.cover} if with_stats else {}


def _as_text(nodes: list[Node], with_stats: bool) -> str:
    lines = []
    for node in nodes:
        text = node.label()
        if node.feature is not None:
            text = f"[{text}] yes={node.yes},no={node.no},missing={node.missing}"
        text += "".join(f",{name}={value:.9g}" for name, value in _stats(node, with_stats).items())
        lines.append("\t" * node.depth + f"{node.number}:{text}\n")
    return "".join(lines)


def _as_json(nodes: list[Node], with_stats: bool) -> str:
    # The nesting is written here, since json.dumps would recurse as deep as the tree.
    by_number = {node.number: node for node in nodes}
    pieces: list[str] = []
    waiting: list[Node | str] = [nodes[0]]
    while waiting:
        if isinstance(node := waiting.pop(), str):
            pieces.append(node)
            continue
        entry: dict[str, Any] = {"nodeid": node.number}
        if node.feature is None:
            entry["leaf"] = node.condition
        else:
            entry |= {"depth": node.depth, "split": node.feature, "split_condition": node.condition}
            entry |= {"yes": node.yes, "no": node.no, "missing": node.missing}
        text = json.dumps(entry | _stats(node, with_stats), ensure_ascii=False)
        if node.feature is not None:
            first, second = sorted((node.yes, node.no))
            text = text[:-1] + ', "children": ['
            waiting += ["]}", by_number[second], ", ", by_number[first]]
        pieces.append(text)
    return "".join(pieces)


def as_dot(nodes: list[Node], with_stats: bool, styles: dict[str, Any] | None = None) -> str:
    """Write a Graphviz graph. `styles` has attributes for its graph, split, leaf, yes and no."""

    def attributes(part: str, **more: str) -> str:
        values = (styles or {}).get(part, {}) | more
        return " ".join(f"{k}={json.dumps(str(v), ensure_ascii=False)}" for k, v in values.items())

    lines = [f"graph [{attributes('graph')}]"]
    for node in nodes:
        stats = "".join(f"\n{key}={value:.6g}" for key, value in _stats(node, with_stats).items())
        part = "leaf" if node.feature is None else "split"
        lines.append(f"{node.number} [{attributes(part, label=node.label() + stats)}]")
        for way, child in (("yes", node.yes), ("no", node.no)) if part == "split" else ():
            label = f"{way}, missing" if child == node.missing else way
            lines.append(f"{node.number} -> {child} [{attributes(way, label=label)}]")
    return "digraph {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"
