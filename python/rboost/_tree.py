"""Read-only views of a model's trees."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from rboost import _core
from rboost._arrays import Floats
from rboost._columns import Level
from rboost._schema import Schema


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """One tree, as arrays with an entry for each node. Node 0 is the root.

    Attributes
    ----------
    output : int
        The output or class whose raw score the tree adds to.
    feature, left, right : ndarray of int
        The column that a node splits on, and its children. Each is -1 at a leaf.
    threshold : ndarray of float
        Values below it go left. -inf parts the missing values from all others.
    categories : mapping of int to tuple
        For each categorical split's node, the levels that go left. It has no threshold.
    missing_left : ndarray of bool
        Whether missing values, and levels that the model does not know, go left.
    value : ndarray of float
        What a leaf adds to the raw score, learning rate included.
    gain : ndarray of float
        The loss that a split saved, to second order.
    cover : ndarray of float
        The sum of the hessians of a node's training rows.
    """

    output: int
    feature: NDArray[np.int32]
    threshold: Floats
    categories: Mapping[int, tuple[Level, ...]]
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    missing_left: NDArray[np.bool_]
    value: Floats
    gain: Floats
    cover: Floats

    def __post_init__(self) -> None:
        object.__setattr__(self, "categories", MappingProxyType(self.categories))
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, tuple((vars(self) | {"categories": dict(self.categories)}).values())

    def __repr__(self) -> str:
        return f"<rboost.Tree of {np.count_nonzero(self.left < 0)} leaves for output {self.output}>"


class Trees(Sequence[Tree]):
    """A model's trees, each copied out of the engine when it is asked for."""

    def __init__(self, model: _core.Model, schema: Schema) -> None:
        self._model = model
        self._schema = schema

    def __len__(self) -> int:
        return self._model.n_trees

    @overload
    def __getitem__(self, index: int) -> Tree: ...
    @overload
    def __getitem__(self, index: slice) -> list[Tree]: ...
    def __getitem__(self, index: int | slice) -> Tree | list[Tree]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        fields = self._model.tree(self._position(index))
        categories = {}
        for node, codes in fields["categories"].items():
            levels = self._schema.levels.get(fields["feature"][node])
            categories[node] = tuple(codes if levels is None else (levels[code] for code in codes))
        fields["categories"] = categories
        return Tree(**fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (list(self),)

    def _position(self, index: int) -> int:
        """Check a tree's number, which may count from the end."""
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"there is no tree {index}: the model has {len(self)}")
        return operator.index(index) % len(self)

    def __repr__(self) -> str:
        return f"<{len(self)} rboost trees>"
