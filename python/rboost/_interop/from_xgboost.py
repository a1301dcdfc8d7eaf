"""Reads XGBoost's JSON and UBJSON models."""

import json
from array import array
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rboost._arrays import Array, Floats
from rboost._columns import Level
from rboost._core import MAX_OUTPUTS
from rboost._interop import ubjson
from rboost._interop.errors import UnsupportedError, reading
from rboost._interop.float32 import widened
from rboost._interop.forest import Forest, Nodes, codes_in_use
from rboost._interop.schema import ForeignSchema, unnamed_levels
from rboost._interop.xgboost_objectives import XGBoostObjective, numbers
from rboost._messages import warn

_WHAT = "XGBoost model"
# rboost lists the levels that go left, and XGBoost the others. Past this many, the sides swap.
_MOST_LISTED = 1024
# A vector leaf's sets are repeated for each output, up to this many levels for each byte of file.
_LEVELS_PER_BYTE = 100


class XGBoostModel(NamedTuple):
    """What an XGBoost file holds, with the rounds after the best."""

    forest: Forest
    schema: ForeignSchema
    objective: XGBoostObjective
    attributes: dict[str, str]
    feature_types: list[str]


def read_xgboost(content: bytes) -> bytes:
    """Translate an XGBoost model into an rboost model file, up to its best round."""
    forest, schema, objective, attributes, _ = parse(content)
    with reading(_WHAT):
        stated = int(attributes.get("best_iteration", -1))
        best = stated if 0 <= stated < len(forest.rounds) else None
        if best is not None:
            forest = forest._replace(rounds=forest.rounds[: best + 1])
        own = objective.counterpart(forest.link, len(forest.base_score))
        parameters = {"objective": own, "n_estimators": len(forest.rounds)}
        return forest.to_json(
            {"features": schema.to_dict(), "parameters": parameters, "best_iteration": best}
        )


def parse(content: bytes) -> XGBoostModel:
    """Read either of XGBoost's formats."""
    with reading(_WHAT):
        document = _decode(content)
        learner, version = document["learner"], tuple(document["version"])
        shape = learner["learner_model_param"]
        n_outputs = max(int(shape["num_class"]), int(shape.get("num_target", 1)), 1)
        if n_outputs > MAX_OUTPUTS:
            raise UnsupportedError(f"the model has {n_outputs} outputs; the limit is {MAX_OUTPUTS}")
        objective = XGBoostObjective.from_file(learner["objective"])
        base_score = np.broadcast_to(numbers(shape["base_score"]).astype(np.float32), n_outputs)

        model, weights = _trees_and_weights(learner["gradient_booster"])
        outputs = model["tree_info"]
        if not len(model["trees"]) == len(outputs) == len(weights):
            raise ValueError("its trees, their outputs and their weights differ in number")
        trees = [_tree(*each) for each in zip(model["trees"], outputs, weights, strict=True)]
        schema = _schema(learner, model, version, trees)
        trees = [_with_levels(tree, schema) for tree in trees]
        n_listed = sum(t.value.shape[1] * len(own) for t in trees for own in t.categories.values())
        if n_listed > _LEVELS_PER_BYTE * len(content):
            raise UnsupportedError("the category sets are too large to repeat for every output")
        rounds = [
            [single for tree in trees[first:last] for single in _by_output(tree)]
            for first, last in pairwise(_round_bounds(model, n_outputs))
        ]
        link = objective.link(n_outputs, version)
        forest = Forest(schema.n_features, objective.to_margin(base_score), link, rounds)
        types = list(learner.get("feature_types", ()))
        return XGBoostModel(forest, schema, objective, dict(learner["attributes"]), types)


def _decode(content: bytes) -> Any:
    content = content.removeprefix(b"\xef\xbb\xbf").lstrip()
    if not content.startswith(b"{"):
        raise ValueError(
            "it is neither JSON nor UBJSON. If it is a pickle or in the old binary format, "
            "load it in XGBoost and call save_model('model.json')"
        )
    is_binary = content[1:2] in (b"i", b"U", b"I", b"l", b"L", b"#")
    if is_binary:
        return ubjson.loads(content)
    return json.loads(content, strict=False, object_hook=lambda found: found)  # Lets Ctrl-C in.


def _trees_and_weights(booster: dict[str, Any]) -> tuple[dict[str, Any], Floats]:
    if booster["name"] not in ("gbtree", "dart"):
        raise UnsupportedError(f"rboost reads tree models, but this is a {booster['name']!r} model")
    model = booster.get("gbtree", booster)["model"]
    # DART's weights have moved between versions.
    weights = _floats(model.get("weight_drop", booster.get("weight_drop", ())))
    return model, weights if len(weights) else np.ones(len(model["trees"]))


def _round_bounds(model: dict[str, Any], n_outputs: int) -> list[int]:
    n_trees = len(model["trees"])
    each = n_outputs * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    bounds = [int(bound) for bound in model.get("iteration_indptr", range(0, n_trees + 1, each))]
    stated = int(model["gbtree_model_param"]["num_trees"])
    if bounds != sorted(bounds) or (bounds[0], bounds[-1]) != (0, n_trees) or stated != n_trees:
        raise ValueError(f"its rounds do not add up to its {n_trees} trees")
    return bounds


def _array(values: Any, dtype: type = np.int64) -> Array:
    listed: Array = np.asarray(values, dtype)
    if listed.ndim != 1:
        raise ValueError("it holds something else in place of a list of numbers")
    return listed


def _floats(values: Any) -> Floats:
    return _array(values, np.float32).astype(np.float64)


def _tree(stored: dict[str, Any], output: int, weight: float) -> Nodes:
    """Read a tree, with its categories as codes, and a column of values for each output."""
    left, right = _array(stored["left_children"]), _array(stored["right_children"])
    width = max(int(stored["tree_param"]["size_leaf_vector"]), 1)
    if width == 1:
        values = _floats(stored["split_conditions"])[:, None]
    elif "leaf_weights" in stored:
        leaves = _floats(stored["leaf_weights"]).reshape(-1, width)
        if len(left) > 2 * len(leaves) or (right[left < 0] < 0).any():
            raise ValueError("a tree lacks values for its leaves")
        values = leaves[np.where(left < 0, right, 0)]
    else:
        values = _floats(stored["base_weights"]).reshape(-1, width)
    tree = Nodes(
        int(output),
        _array(stored["split_indices"]),
        widened(_array(stored["split_conditions"], np.float32)),
        left,
        right,
        _array(stored["default_left"], bool),
        values * weight,
        _floats(stored.get("loss_changes", np.zeros(len(left)))) / (2 * width),
        _floats(stored.get("sum_hessian", np.ones(len(left)))) / width,
        _category_sets(stored, left >= 0),
    ).in_order()
    if "sum_hessian" not in stored:  # Early vector leaves have none, so each counts the same.
        for node in np.flatnonzero(tree.left >= 0)[::-1]:
            tree.cover[node] = tree.cover[tree.left[node]] + tree.cover[tree.right[node]]
    tree.threshold[list(tree.categories)] = 0
    return tree


def _category_sets(stored: dict[str, Any], is_split: Array) -> dict[int, Array]:
    nodes, starts, sizes, codes = (
        _array(stored.get(f"categories{part}", ()))
        for part in ("_nodes", "_segments", "_sizes", "")
    )
    is_categorical = (_array(stored.get("split_type", [0])) == 1) & is_split
    ends = np.cumsum(sizes)
    if not (
        np.array_equal(starts, ends - sizes)
        and np.all((sizes >= 0) & (ends >= 0))
        and sizes.sum() == len(codes)
        and np.all(codes >= 0)
        and set(np.flatnonzero(is_categorical).tolist()) <= set(nodes.tolist())
    ):
        raise ValueError("a tree's categorical splits disagree with its category sets")
    each = zip(nodes.tolist(), starts, ends, strict=True)
    return {node: codes[start:end] for node, start, end in each if is_categorical[node]}


def _by_output(tree: Nodes) -> list[Nodes]:
    return [
        tree._replace(output=tree.output + at, value=values).with_split_values()
        for at, values in enumerate(tree.value.T)
    ]


def _schema(
    learner: dict[str, Any], model: dict[str, Any], version: tuple[int, ...], trees: list[Nodes]
) -> ForeignSchema:
    types = learner.get("feature_types", ())
    codes = codes_in_use(trees, (at for at, kind in enumerate(types) if kind == "c"))
    named = {}
    for at, stored in enumerate(model.get("cats", {}).get("enc", ())):
        if levels := _level_names(stored, at, version):
            named[at] = levels
    unnamed = sorted(codes.keys() - named.keys())
    bare = {at: unnamed_levels(codes[at], len(unnamed)) for at in unnamed}
    levels_of = dict(sorted((named | bare).items()))
    schema = ForeignSchema(
        int(learner["learner_model_param"]["num_feature"]),
        list(learner.get("feature_names", ())) or None,
        dict.fromkeys(levels_of, "category"),
        levels_of,
        unnamed=unnamed,
    )
    return ForeignSchema.from_dict(schema.to_dict(), schema.n_features)


def _level_names(stored: dict[str, Any], feature: int, version: tuple[int, ...]) -> list[Level]:
    if "offsets" not in stored:
        # Unsigned integers, whose types are the even ones from 10, are stored as signed.
        modulus = {10: 2**8, 12: 2**16, 14: 2**32, 16: 2**64}.get(stored["type"])
        return [int(value) % modulus if modulus else int(value) for value in stored["values"]]
    text = array("b", _array(stored["values"]).tolist()).tobytes()
    if version < (3, 4) and not text.isascii():
        warn(
            f"XGBoost before 3.4 garbles level names that are not ASCII, as in feature {feature}. "
            "Its levels are matched by their order, so keep that as it was in training"
        )
        return []
    offsets = _array(stored["offsets"]).tolist()
    if offsets and ([0, *offsets] != sorted([0, *offsets]) or offsets[-1] != len(text)):
        raise ValueError(f"the level names of feature {feature} disagree with their offsets")
    return [text[start:end].decode() for start, end in pairwise(offsets)]


def _with_levels(tree: Nodes, schema: ForeignSchema) -> Nodes:
    """Turn the codes that go right into the levels that go left."""
    if sum(at in schema.levels for at in tree.feature.tolist()) > len(tree.categories):
        raise ValueError("a tree splits a categorical feature at a threshold")
    sets, swap = {}, np.zeros(len(tree.left), bool)
    for node, members in tree.categories.items():
        count = len(schema.levels[tree.feature[node]])
        right = np.unique(schema.places(tree.feature[node], members))
        right = right[right >= 0]
        swap[node] = count - len(right) > max(_MOST_LISTED, len(right))
        sets[node] = right if swap[node] else np.delete(np.arange(count), right)
    return tree._replace(categories=sets).swapped(swap)
