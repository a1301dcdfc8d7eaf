"""Writes models that XGBoost loads."""

import json
import re
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rboost import _core
from rboost._arrays import Array, Floats
from rboost._columns import Level
from rboost._fitted import Fitted
from rboost._interop import ubjson
from rboost._interop.errors import UnsupportedError
from rboost._interop.float32 import EXACT_INTEGERS, blurred_features, narrowed
from rboost._interop.forest import Forest, Nodes, listed
from rboost._interop.schema import ForeignSchema
from rboost._interop.xgboost_objectives import XGBoostObjective, as_text
from rboost._messages import warn
from rboost._params import Parameters, checked
from rboost._schema import Schema

_NO_PARENT = 2**31 - 1
_INT64 = 15


class _Coding(NamedTuple):
    """How XGBoost is to know a categorical feature's levels."""

    codes: Array
    """Each level's code. The level for all other codes, if there is one, has a negative one."""
    names: list[Level]
    """Each code's name, if a frame's levels are to be matched by name."""


def write_xgboost(fitted: Fitted, params: Parameters, path: Path) -> None:
    """Write a `Booster` as JSON if `path` ends in ``.json``, else as UBJSON."""
    forest, schema = Forest.to_export(fitted), fitted.schema
    objective = XGBoostObjective.nearest(params.objective, forest.link, len(forest.base_score))
    marked = schema.marked(checked(params).categorical_features or ())
    best = fitted.best_iteration
    is_best = best == len(forest.rounds) - 1
    attributes = {"best_iteration": str(best)} if is_best else {}
    document = to_document(_folded(forest), schema, objective, attributes, marked)
    if blurred := [_describe(schema, at) for at in blurred_features(forest)]:
        warn(
            f"XGBoost works in float32, which cannot tell apart values that the model does in "
            f"{', '.join(blurred[:5])}, so it will predict differently there. Subtract an offset, "
            "fit on float32 features, or use to_onnx"
        )
    _core.write_whole(path, serialise(document, as_json=path.suffix.lower() == ".json"))


def to_document(
    forest: Forest,
    schema: Schema,
    objective: XGBoostObjective,
    attributes: dict[str, str],
    marked: set[int],
) -> dict[str, Any]:
    """Lay a model out as XGBoost's files do. The `marked` features' numbers are their codes."""
    if isinstance(schema, ForeignSchema) and schema.zero_is_missing:
        raise UnsupportedError("an XGBoost file cannot say that zeros are missing")
    for name in schema.names or ():
        if re.search(r"[\[\]<]", name):
            raise UnsupportedError(f"XGBoost forbids [, ] and < in feature names, as in {name!r}")
    for text in chain(schema.names or (), *schema.levels.values()):
        if isinstance(text, str) and re.search("[\ud800-\udfff]", text):
            raise UnsupportedError(f"XGBoost's names are UTF-8, which cannot hold {text!r}")
    codings = {at: _coding(schema, at, marked) for at in schema.levels}
    trees = [_tree(tree, at, schema, codings) for at, tree in enumerate(forest.trees())]
    n_outputs, is_multiclass = len(forest.base_score), "num_class" in objective.settings
    n_parallel = len(forest.rounds[0]) // n_outputs if forest.rounds else 1
    model = {
        "gbtree_model_param": {"num_parallel_tree": str(n_parallel), "num_trees": str(len(trees))},
        "iteration_indptr": [0, *accumulate(map(len, forest.rounds))],
        "tree_info": [tree.output for tree in forest.trees()],
        "trees": trees,
    }
    if any(coding.names for coding in codings.values()):
        model["cats"] = _cats(codings, schema.n_features)
    # Versions before 3.1 misread a list of base scores, so one is written only where it must be.
    base_score = objective.to_base_score(forest.base_score)
    is_shared = np.ptp(base_score) == 0 and forest.link != "gaps"
    n_typed = schema.n_features if codings or schema.names else 0
    learner = {
        "attributes": attributes,
        "feature_names": schema.names or [],
        "feature_types": ["c" if at in codings else "float" for at in range(n_typed)],
        "gradient_booster": {"model": model, "name": "gbtree"},
        "learner_model_param": {
            "base_score": as_text(base_score[:1] if is_shared else base_score),
            "boost_from_average": "0",
            "num_class": str(n_outputs if is_multiclass else 0),
            "num_feature": str(schema.n_features),
            "num_target": str(1 if is_multiclass else n_outputs),
        },
        "objective": objective.to_file(),
    }
    return {"learner": learner, "version": [3, 4, 0]}


def tree_documents(forest: Forest, schema: Schema) -> list[dict[str, Any]]:
    """Lay out only the trees, for reports."""
    codings = {at: _coding(schema, at, set()) for at in schema.levels}
    return [_tree(tree, at, schema, codings) for at, tree in enumerate(forest.trees())]


def serialise(document: dict[str, Any], *, as_json: bool) -> bytes:
    """Encode a document as JSON or UBJSON."""
    if not as_json:
        return ubjson.dumps(document)
    learner = document["learner"]
    for text in [
        *learner["feature_names"],
        *learner["attributes"],
        *learner["attributes"].values(),
    ]:
        if re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", text):
            raise UnsupportedError(f"XGBoost's JSON cannot hold {text!r}; write a .ubj file")
    return json.dumps(document, default=listed, ensure_ascii=False, separators=(",", ":")).encode()


def _folded(forest: Forest) -> Forest:
    """Move the base score into the first trees, since in XGBoost a base_margin replaces it."""
    n_outputs = len(forest.base_score)
    first = list(forest.rounds[0]) if forest.rounds else []
    outputs = [tree.output for tree in first]
    first += [Nodes.leaf(output) for output in range(n_outputs) if output not in outputs]
    outputs = [tree.output for tree in first]
    for output, score in enumerate(forest.base_score):
        at = outputs.index(output)
        first[at] = first[at]._replace(value=first[at].value + score)
    return forest._replace(base_score=np.zeros(n_outputs), rounds=[first, *forest.rounds[1:]])


def _coding(schema: Schema, at: int, marked: set[int]) -> _Coding:
    levels, sorts = schema.levels[at], set(map(type, schema.levels[at]))
    if any(type(level) is int and not -(2**63) <= level < 2**63 for level in levels):
        raise UnsupportedError(
            f"{_describe(schema, at)} has levels past XGBoost's int64; "
            "convert them to text before fitting"
        )
    if isinstance(schema, ForeignSchema) and (at in schema.unnamed or sorts not in ({str}, {int})):
        coding = _Coding(schema.codes(at), [])
    elif at in marked and str not in sorts and not isinstance(schema, ForeignSchema):
        values = np.array(levels, dtype=np.float64)
        if np.any((values < 0) | (values >= EXACT_INTEGERS) | (values % 1 != 0)):
            raise UnsupportedError(
                f"XGBoost's category codes are whole numbers from 0 to {EXACT_INTEGERS - 1}, "
                f"but {_describe(schema, at)} has others"
            )
        # With each code as its own name, the column may come as numbers or as a category. But
        # XGBoost refuses numbers for a named feature in a frame that has other categories.
        is_named = schema.names is not None and marked >= schema.levels.keys()
        names: list[Level] = list(range(int(values.max(initial=-1)) + 1)) if is_named else []
        coding = _Coding(values.astype(np.int64), names)
    elif sorts <= {str} or sorts == {int}:
        coding = _Coding(np.arange(len(levels)), levels)
    else:
        raise UnsupportedError(
            f"XGBoost's levels are all text or all integers, but {_describe(schema, at)} has "
            f"{levels[:3]}; convert them to text before fitting"
        )
    if coding.codes.max(initial=0) >= EXACT_INTEGERS:
        raise UnsupportedError(f"{_describe(schema, at)} has codes too large for XGBoost")
    return coding


def _cats(codings: dict[int, _Coding], n_features: int) -> dict[str, Any]:
    """Write the names by which XGBoost, since 3.1, recodes a frame's categories."""
    encodings: list[dict[str, Any]] = []
    orders: list[list[int]] = []
    for at in range(n_features):
        names: list[Any] = codings[at].names if at in codings else []
        if names and isinstance(names[0], int):
            encodings.append({"type": _INT64, "values": np.array(names, np.int64)})
        else:
            texts = [name.encode() for name in names]
            offsets = np.array([0, *accumulate(map(len, texts))] if names else [], np.int32)
            # The bytes are signed, also in sorting. XGBoost 2 cannot read them as a typed array.
            names = [np.frombuffer(text, np.int8).tolist() for text in texts]
            encodings.append({"offsets": offsets, "values": [*chain.from_iterable(names)]})
        orders.append(sorted(range(len(names)), key=names.__getitem__))
    return {
        "enc": encodings,
        "feature_segments": np.array([0, *accumulate(map(len, orders))], np.int32),
        "sorted_idx": np.array([code for order in orders for code in order], np.int32),
    }


def _tree(tree: Nodes, number: int, schema: Schema, codings: dict[int, _Coding]) -> dict[str, Any]:
    tree = _with_codes(tree, codings)
    is_split, nodes = tree.left >= 0, sorted(tree.categories)
    with np.errstate(over="ignore"):
        value = tree.value.astype(np.float32)
    if not np.isfinite(value).all():
        raise UnsupportedError(f"tree {number} has a value past the range of XGBoost's float32")
    sizes = np.array([len(tree.categories[node]) for node in nodes], np.int64)
    codes = np.concatenate([np.zeros(0, int), *(tree.categories[node] for node in nodes)])
    return {
        "base_weights": value,
        "categories": codes.astype(np.int32),
        "categories_nodes": np.array(nodes, np.int32),
        "categories_segments": np.cumsum(sizes) - sizes,
        "categories_sizes": sizes,
        "default_left": tree.missing_left.astype(np.uint8),
        "id": number,
        "left_children": tree.left.astype(np.int32),
        "loss_changes": _clipped(2 * tree.gain),
        "parents": np.append(_NO_PARENT, tree.parents()[1:]).astype(np.int32),
        "right_children": tree.right.astype(np.int32),
        "split_conditions": np.where(is_split, narrowed(tree.threshold), value),
        "split_indices": np.maximum(tree.feature, 0).astype(np.int32),
        "split_type": np.isin(np.arange(len(value)), nodes).astype(np.uint8),
        "sum_hessian": _clipped(tree.cover),
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(schema.n_features),
            "num_nodes": str(len(value)),
            "size_leaf_vector": "1",
        },
    }


def _with_codes(tree: Nodes, codings: dict[int, _Coding]) -> Nodes:
    """List the codes that go right. XGBoost sends unknown ones left, so children may be swapped."""
    sets, swap = {}, np.zeros(len(tree.left), bool)
    for node, levels in tree.categories.items():
        codes, names = codings[tree.feature[node]]
        goes_left = np.isin(np.arange(len(codes)), levels)
        if len(codes) and codes[-1] < 0:
            swap[node] = not goes_left[-1]
        elif goes_left.all() or names == [] or len(names) > len(codes):
            swap[node] = not tree.missing_left[node]
        # XGBoost refuses an empty list, so a code that no level has stands in.
        right = codes[goes_left == swap[node]]
        sets[node] = right if len(right) else np.array([codes.max(initial=0) + 1])
    return tree._replace(categories=sets).swapped(swap)


def _clipped(values: Floats) -> Array:
    largest = np.finfo(np.float32).max
    return np.clip(values, -largest, largest).astype(np.float32)


def _describe(schema: Schema, at: int) -> str:
    return f"feature {at if schema.names is None else schema.names[at]!r}"
