"""A model as plain arrays, between rboost's file and another library's."""

import heapq
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from rboost import _core
from rboost._arrays import Array, Floats
from rboost._fitted import Fitted
from rboost._interop.errors import UnsupportedError


class Nodes(NamedTuple):
    """One tree, with the fields of `rboost.Tree`, but with categories as level numbers."""

    output: int
    feature: Array
    threshold: Floats
    left: Array
    right: Array
    missing_left: Array
    value: Floats
    gain: Floats
    cover: Floats
    categories: dict[int, Array]

    @classmethod
    def leaf(cls, output: int) -> Self:
        """Make a tree that adds 0."""
        none, zero = np.array([-1]), np.zeros(1)
        return cls(output, none, zero, none, none, np.array([False]), zero, zero, zero + 1, {})

    def parents(self) -> Array:
        """Return each node's parent, and -1 for the root."""
        parents, splits = np.full(len(self.left), -1), np.flatnonzero(self.left >= 0)
        parents[self.left[splits]] = parents[self.right[splits]] = splits
        return parents

    def in_order(self) -> Self:
        """Drop unreachable nodes, and put each right child after its left one.

        Nodes that are in such an order already keep their numbers.
        """
        if {len(values) for values in self[1:-1]} != {len(self.left)}:
            raise ValueError("a tree's arrays differ in length")
        left, right = self.left.tolist(), self.right.tolist()
        order, waiting = [0], [(0, 0)] if left[0] != -1 else []
        while waiting and len(order) <= len(left):
            _, node = heapq.heappop(waiting)
            for child in left[node], right[node]:
                if not 0 < child < len(left):
                    raise ValueError(f"node {node} of a tree has the child {child}")
                order.append(child)
                if left[child] != -1:
                    heapq.heappush(waiting, (min(left[child], right[child]), child))
        places = {node: place for place, node in enumerate(order)}
        if len(places) < len(order):
            raise ValueError("a node of a tree has two parents")
        first = np.array([places.get(left[node], -1) for node in order])
        is_split = first >= 0
        return type(self)(
            self.output,
            np.where(is_split, self.feature[order], -1),
            np.where(is_split, self.threshold[order], 0.0),
            first,
            np.where(is_split, first + 1, -1),
            self.missing_left[order],
            self.value[order],
            self.gain[order],
            self.cover[order],
            {
                places[node]: levels
                for node, levels in self.categories.items()
                if node in places and left[node] != -1
            },
        )

    def swapped(self, where: Array) -> Self:
        """Exchange some splits' children, whose conditions the caller negates."""
        if not where.any():
            return self
        return self._replace(
            left=np.where(where, self.right, self.left),
            right=np.where(where, self.left, self.right),
            missing_left=self.missing_left ^ where,
        ).in_order()

    def with_split_values(self) -> Self:
        """Give each split of an ordered tree the mean of its leaves, by cover."""
        value, cover, left = self.value.tolist(), self.cover.tolist(), self.left.tolist()
        for node in np.flatnonzero(self.left >= 0)[::-1].tolist():
            first, second = left[node], left[node] + 1
            total = cover[first] + cover[second]
            share = cover[first] / total if total > 0 else 0.5
            value[node] = share * value[first] + (1 - share) * value[second]
        return self._replace(value=np.array(value))


class Forest(NamedTuple):
    """Everything that decides a prediction from encoded features."""

    n_features: int
    base_score: Floats
    link: str | list[str]
    rounds: list[list[Nodes]]

    @classmethod
    def of(cls, model: _core.Model) -> Self:
        """Copy a model out of the engine."""
        trees = (_copied(model.tree(index)) for index in range(model.n_trees))
        rounds = [list(islice(trees, size)) for size in model.round_sizes()]
        return cls(model.n_features, np.array(model.base_score), json.loads(model.link), rounds)

    @classmethod
    def to_export(cls, fitted: Fitted) -> Self:
        """Copy out a model whose categorical features all have levels."""
        forest = cls.of(fitted.model)
        used = {int(tree.feature[node]) for tree in forest.trees() for node in tree.categories}
        if bare := used - fitted.schema.levels.keys():
            raise UnsupportedError(f"the model's file lists no levels for feature {min(bare)}")
        return forest

    def trees(self) -> Iterator[Nodes]:
        """Iterate over the trees, round after round."""
        return (tree for trees in self.rounds for tree in trees)

    def to_json(self, metadata: dict[str, Any] | None = None) -> bytes:
        """Write an rboost model file. The trees must be in order."""
        stored = {
            "format": "rboost",
            "version": 1,
            "n_features": self.n_features,
            "base_score": self.base_score.tolist(),
            "link": self.link,
            "metadata": metadata,
            "rounds": [[_to_file(tree) for tree in trees] for trees in self.rounds],
        }
        return json.dumps(stored, default=listed, allow_nan=False, separators=(",", ":")).encode()

    def to_model(self) -> _core.Model:
        """Hand the model to the engine, which checks it."""
        return _core.Model.from_json(self.to_json())[0]


def codes_in_use(trees: Iterable[Nodes], known: Iterable[int]) -> dict[int, set[int]]:
    """Gather what the categorical splits list, by feature. `known` ones may have no split."""
    codes = defaultdict(set, {at: set[int]() for at in known})
    for tree in trees:
        for node, members in tree.categories.items():
            codes[int(tree.feature[node])].update(members.tolist())
    return codes


def listed(array: Array) -> Any:
    """Serve as the `default` of `json.dumps`. Unlike a built-in method, this lets Ctrl-C in."""
    return array.tolist()


def _copied(fields: dict[str, Any]) -> Nodes:
    fields["categories"] = {node: np.array(own, int) for node, own in fields["categories"].items()}
    return Nodes(**fields)


def _to_file(tree: Nodes) -> dict[str, Any]:
    fields = tree._replace(threshold=_extended(tree.threshold), gain=_extended(tree.gain))._asdict()
    del fields["right"]
    return fields


def _extended(values: Floats) -> Array:
    """JSON holds an infinity only as text."""
    if not (is_infinite := np.isinf(values)).any():
        return values
    return np.where(is_infinite, np.where(values > 0, "inf", "-inf"), values.astype(object))
