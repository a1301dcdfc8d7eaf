"""Reads LightGBM's text models."""

import json
import re
from typing import Any, TypeAlias

import numpy as np

from rboost._arrays import Array, Floats
from rboost._columns import Level
from rboost._core import MAX_OUTPUTS
from rboost._interop.errors import UnsupportedError, reading
from rboost._interop.forest import Forest, Nodes, codes_in_use
from rboost._interop.schema import LIGHTGBM_ZERO, ForeignSchema, unnamed_levels

Section: TypeAlias = dict[str, str]

# What may follow the last line break. A cut in the levels' line fails as JSON.
_LAST_LINE = re.compile(r"\s*|end of parameters|pandas_categorical:.*")
# The bits of decision_type, and the values of its bits 2 and 3, which say what is missing.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING, _ZERO, _NAN = 0, 1, 2

# Each objective's link, and the objective that trains on from it.
_OBJECTIVES = {
    "regression": ("identity", "squared_error"),
    "regression_l1": ("identity", "absolute_error"),
    "huber": ("identity", "huber"),
    "fair": ("identity", "custom"),
    "mape": ("identity", "custom"),
    "quantile": ("identity", "quantile"),
    "poisson": ("log", "poisson"),
    "gamma": ("log", "gamma"),
    "tweedie": ("log", "tweedie"),
    "binary": ("logit", "logistic"),
    "cross_entropy": ("logit", "logistic"),
    "cross_entropy_lambda": ("softplus", "custom"),
    "multiclass": ("softmax", "softmax"),
    "multiclassova": ("logit", "logistic"),
    "lambdarank": ("identity", "lambdarank"),
    "rank_xendcg": ("identity", "lambdarank"),
    "custom": ("identity", "custom"),
}
# An objective's setting, and the LightGBM parameter that holds it.
_SETTINGS = {
    "huber": ("delta", "alpha"),
    "quantile": ("quantiles", "alpha"),
    "tweedie": ("power", "tweedie_variance_power"),
}


def read_lightgbm(content: bytes) -> bytes:
    """Translate a LightGBM text model into an rboost model file."""
    with reading("LightGBM text model"):
        text = b"\n".join(map(bytes.rstrip, content.split(b"\n"))).decode("utf-8-sig")
        body, end, tail = text.partition("\nend of trees\n")
        if not text.startswith("tree\n") or not end:
            raise ValueError("it must open with the line 'tree' and reach the line 'end of trees'")
        is_open = "\nparameters:\n" in tail and "\nend of parameters" not in tail
        if is_open or not _LAST_LINE.fullmatch(tail.rpartition("\n")[2]):
            raise ValueError("the file ends too soon")
        header, *sections = map(_section, re.split(r"\nTree=\d+\n", body))
        settings = dict(re.findall(r"^\[(\w+): (.*)\]$", tail, re.MULTILINE))
        n_outputs = int(header["num_tree_per_iteration"])
        n_trees = len(header["tree_sizes"].split()) if "tree_sizes" in header else len(sections)
        if not 1 <= n_outputs <= MAX_OUTPUTS or n_trees != len(sections) or n_trees % n_outputs:
            raise ValueError(f"it has {len(sections)} trees, which its header contradicts")

        link, objective, scale = _objective(header, settings)
        if "average_output" in header and sections:
            scale /= n_trees // n_outputs
        trees = [_tree(section, at % n_outputs, scale) for at, section in enumerate(sections)]
        schema = _schema(header, settings, tail, trees, _zero_is_missing(sections))
        trees = [_with_levels(tree, schema) for tree in trees]
        rounds = [trees[first : first + n_outputs] for first in range(0, n_trees, n_outputs)]
        parameters = {"objective": objective, "n_estimators": len(rounds), **_parameters(settings)}
        forest = Forest(schema.n_features, np.zeros(n_outputs), link, rounds)
        return forest.to_json({"features": schema.to_dict(), "parameters": parameters})


def _section(text: str) -> Section:
    return dict(line.partition("=")[::2] for line in text.split("\n"))


def _array(section: Section, key: str, dtype: type = np.int64) -> Array:
    return np.array(section[key].split(), dtype=dtype)


def _objective(header: Section, settings: Section) -> tuple[str, Any, float]:
    """Return the link, the stored objective, and the factor that the link puts on raw scores."""
    name, *words = header.get("objective", "custom").split()
    if name not in _OBJECTIVES:
        raise UnsupportedError(f"rboost does not know LightGBM's objective {name!r}")
    options = dict(word.partition(":")[::2] for word in words)
    link, own = ("signed_square", "custom") if "sqrt" in options else _OBJECTIVES[name]
    objective: dict[str, Any] = {"name": own}
    if own in _SETTINGS and _SETTINGS[own][1] in settings:
        objective[_SETTINGS[own][0]] = float(settings[_SETTINGS[own][1]])
    stored = objective if len(objective) > 1 or own == "custom" else own
    return link, stored, float(options.get("sigmoid", 1))


def _parameters(settings: Section) -> dict[str, Any]:
    """Carry over what shapes further trees, where it means the same in rboost."""
    if not settings:
        return {}
    signs = [int(sign) for sign in settings["monotone_constraints"].split(",") if sign]
    return {
        "learning_rate": float(settings["learning_rate"]),
        "grow_policy": "lossguide",
        "max_leaves": int(settings["num_leaves"]),
        "max_depth": max(int(settings["max_depth"]), 0) or None,
        "monotone_constraints": [(at, sign) for at, sign in enumerate(signs) if sign] or None,
    }


def _tree(section: Section, output: int, scale: float) -> Nodes:
    """Read a tree, with its splits numbered before its leaves and its categories as codes."""
    if section.get("is_linear", "0") != "0":
        raise UnsupportedError("rboost cannot read LightGBM's linear trees")
    values = _array(section, "leaf_value", np.float64) * scale
    if len(values) != int(section["num_leaves"]):
        raise ValueError(f"a tree of {section['num_leaves']} leaves has {len(values)} values")
    if len(values) == 1:
        return Nodes.leaf(output)._replace(value=values)

    def padded(splits: Array, fill: Any = 0) -> Array:
        return np.concatenate([splits, np.full(len(values), fill, splits.dtype)])

    def children(key: str) -> Array:
        child = _array(section, key)
        return padded(np.where(child < 0, len(child) + ~child, child), -1)

    decision = _array(section, "decision_type")
    threshold = _array(section, "threshold", np.float64)
    is_categorical = (decision & _CATEGORICAL) > 0
    # Where nothing is missing, NaN counts as 0.
    missing_left = np.where(
        decision >> 2 == _NOTHING, threshold >= 0, (decision & _DEFAULT_LEFT) > 0
    )
    nodes = np.flatnonzero(is_categorical)
    tree = Nodes(
        output,
        padded(_array(section, "split_feature")),
        padded(_strict(threshold)),
        children("left_child"),
        children("right_child"),
        padded(missing_left & ~is_categorical),
        np.concatenate([np.zeros(len(decision)), values]),
        padded(_array(section, "split_gain", np.float64) / 2),
        # LightGBM's SHAP values weigh the branches by their rows, not by their hessians.
        np.concatenate([_array(section, f"{k}_count", np.float64) for k in ("internal", "leaf")]),
        dict(zip(nodes.tolist(), _members(section, threshold[nodes]), strict=True)),
    )
    # No number is above infinity, so such a split parts the missing values from all others.
    if (flip := padded((threshold == np.inf) & ~is_categorical)).any():
        tree = tree._replace(threshold=np.where(flip, -np.inf, tree.threshold)).swapped(flip)
    return tree.in_order().with_split_values()


def _strict(threshold: Floats) -> Floats:
    """Turn ``x <= threshold`` into ``x < result``, for an x that is 0 wherever it is tiny."""
    above = np.nextafter(threshold, np.inf)
    around_zero = np.where(threshold < 0, -LIGHTGBM_ZERO, np.nextafter(LIGHTGBM_ZERO, 1))
    return np.where(np.abs(threshold) <= LIGHTGBM_ZERO, around_zero, above)


def _members(section: Section, numbers: Floats) -> list[Array]:
    """List the codes in some of a tree's bit sets."""
    if not len(numbers):
        return []
    bounds = _array(section, "cat_boundaries")
    words = _array(section, "cat_threshold").astype("<u4")
    has_own_sets = numbers.min() >= 0 and len(np.unique(numbers.astype(int))) == len(numbers)
    if not has_own_sets or (np.diff(bounds, prepend=0) < 0).any() or bounds[-1] != len(words):
        raise ValueError("a tree's category sets disagree with their boundaries")
    sets = (words[bounds[number] : bounds[number + 1]] for number in numbers.astype(int))
    return [np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little")) for bits in sets]


def _zero_is_missing(sections: list[Section]) -> bool:
    decisions = {int(word) for tree in sections for word in tree.get("decision_type", "").split()}
    kinds = {decision >> 2 for decision in decisions if not decision & _CATEGORICAL}
    if {_ZERO, _NAN} <= kinds:
        raise UnsupportedError("rboost cannot read a model with zero_as_missing in only some trees")
    return _ZERO in kinds


def _schema(
    header: Section, settings: Section, tail: str, trees: list[Nodes], zero_is_missing: bool
) -> ForeignSchema:
    names, infos = header["feature_names"].split(" "), header["feature_infos"].split()
    if not len(names) == len(infos) == int(header["max_feature_idx"]) + 1:
        raise ValueError("its header disagrees on the number of features")
    codes = codes_in_use(trees, ())
    for at, info in enumerate(infos):
        if info != "none" and not info.startswith("["):
            codes[at].update(code for code in map(int, info.split(":")) if code >= 0)
    # Only the parameters show that a constant feature is categorical.
    for word in settings.get("categorical_feature", "").split(","):
        if word.isdigit() and int(word) < len(infos) and infos[int(word)] == "none":
            codes.setdefault(int(word), set())

    # The file lists the levels of each category column, without saying which column that is.
    line = re.search(r"^pandas_categorical:(.*)$", tail, re.MULTILINE)
    lists: list[list[Level]] = (json.loads(line[1]) if line else None) or []
    named = dict(zip(sorted(codes), lists, strict=False))
    is_placed = len(lists) == len(codes) and all(
        max(codes[at], default=-1) < len(levels) for at, levels in named.items()
    )
    schema = ForeignSchema(
        len(names),
        None if names == [f"Column_{at}" for at in range(len(names))] else names,
        dict.fromkeys(sorted(codes), "category"),
        named if is_placed else {at: unnamed_levels(codes[at], len(codes)) for at in sorted(codes)},
        source="lightgbm",
        unnamed=[] if is_placed else sorted(codes),
        zero_is_missing=zero_is_missing,
        frame_levels=lists,
    )
    return ForeignSchema.from_dict(schema.to_dict(), schema.n_features)


def _with_levels(tree: Nodes, schema: ForeignSchema) -> Nodes:
    return tree._replace(
        categories={
            node: schema.places(tree.feature[node], members)
            for node, members in tree.categories.items()
        }
    )
