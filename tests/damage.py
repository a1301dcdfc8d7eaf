"""Damage to model files that mostly keeps their structure, and what must hold if they still load.

The seeded tests and `fuzz/readers.py` share this.
"""

import copy
import json
import pickle
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import rboost
from peer_data import frame, labels_for, numeric
from rboost._interop import ubjson

INTEGERS = [-2, -1, 0, 1, 2, 3, 255, 10_000, 2**24, 2**31 - 1, 2**32, 2**63, -(2**63), 10**400]
FLOATS = [0.0, -0.0, -1.5, 0.5, 5e-324, 1e-36, 3e38, 1e308, -1e308, np.inf, -np.inf, np.nan]
OTHERS = [None, True, "", "inf", "c", "\udce9", "[1,2]", [], {}, [[0], [1]], 1, 0.5]
WIDEST = 64


class Format(NamedTuple):
    load: Callable
    decode: Callable
    encode: Callable
    samples: Callable


def places(container):
    for key in list(container) if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from places(container[key])


def damaged(random, content, form):
    """Change one value, or its place. `random` is a `random.Random`."""
    document = form.decode(content)
    # Each list or object is as likely as any other, so that long lists do not take all the damage.
    parts = [document, *(c[k] for c, k in places(document) if isinstance(c[k], dict | list))]
    part = random.choice([part for part in parts if part])
    keys = list(part) if isinstance(part, dict) else range(len(part))
    key, chance = random.choice(keys), random.random()
    if chance < 0.6:
        part[key] = alike(random, part[key])
    elif chance < 0.75:
        others = [c[k] for c, k in places(document) if k == key or c is part]
        part[key] = copy.deepcopy(random.choice(others))
    elif chance < 0.85:
        del part[key]
    elif chance < 0.92 and isinstance(part, list):
        part.insert(key, part[key])
    else:
        part[key] = copy.deepcopy(random.choice([*OTHERS, [part[key]]]))
    return form.encode(document)


def alike(random, value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return random.choice([value - 1, value + 1, random.randrange(8), random.choice(INTEGERS)])
    if isinstance(value, float):
        return random.choice([-value, random.gauss(0, 2), random.choice(FLOATS)])
    if isinstance(value, str):  # Both peers write numbers as text.
        for sort in int, float:
            with suppress(ValueError):
                return str(alike(random, sort(value)))
        return random.choice([value[1:], value + value, "0"])
    return value[::-1] if isinstance(value, list) else value


def loads_and_works(form, content, folder):
    """Return False if the file is refused. Raise if anything else goes wrong."""
    (folder / "damaged").write_bytes(content)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            model = form.load(folder / "damaged")
        except ValueError:
            return False
        if not isinstance(model, rboost.Booster):
            with suppress(TypeError):  # Text where it expects numbers.
                model.predict(np.zeros((2, min(model.n_features_in_, WIDEST))))
            model = model.booster_
        if model.n_features_in_ <= WIDEST and np.size(model.base_score_) <= WIDEST:
            model.n_jobs = 1
            check_predictions(model, rows_for(model))
            if zlib.crc32(content) % 4 == 0:  # This takes most of the time.
                try_the_rest(model, folder)
    return True


def rows_for(model):
    schema, random = model._fitted.schema, np.random.default_rng(0)
    X = random.choice([*FLOATS, 1, 2, 3, 300], (8, schema.n_features))
    if hasattr(schema, "source") or not schema.kinds:  # An imported model takes codes.
        return X
    X = X.astype(object)
    for at in schema.kinds:
        levels = schema.levels.get(at) or [None]
        alike = [level for level in levels if type(level) is type(levels[0])]
        X[:, at] = [alike[row % len(alike)] for row in range(len(X))]
    return X


def check_predictions(model, X):
    raw, leaves = model.predict(X, raw=True).reshape(len(X), -1), model.apply(X)
    expected, largest = np.zeros_like(raw) + model.base_score_, np.abs(model.base_score_).max()
    for tree, ends in zip(model.trees_, leaves.T, strict=True):
        assert (tree.left[ends] == -1).all()
        expected[:, tree.output] += tree.value[ends]
        largest = max(largest, np.abs(tree.value).max())
    assert_array_equal(raw, expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    shares = model.shap_values(X)
    model.shap_interactions(X[:1])
    if largest < 1e100:
        assert_allclose(shares.sum(axis=-1).reshape(raw.shape), raw, rtol=0, atol=1e-9 * largest)


def try_the_rest(model, folder):
    model.dump()
    X = rows_for(model)
    model.n_estimators = model.n_rounds_ + 1
    names = range(X.shape[1]) if model.feature_names_in_ is None else model.feature_names_in_
    for action in (
        lambda: model.predict(pd.DataFrame(X[:2], columns=list(names)).astype("category")),
        lambda: model.to_xgboost(folder / "export.json"),
        lambda: model.to_onnx(folder / "export.onnx"),
        lambda: model.fit(X, np.arange(len(X)) % 2, resume=True),
    ):
        with suppress(ValueError, TypeError):
            action()


def load_own(path):
    for cls in rboost.RBoostClassifier, rboost.RBoostRegressor:
        if cls.__name__.encode() in path.read_bytes():
            return cls.load(path)
    return rboost.Booster.load(path)


def own_samples():
    return [path.read_bytes() for path in sorted(Path(__file__).parent.glob("format_1/*.json"))]


def xgboost_samples(form):
    (X, signal), (table, y) = numeric(), frame()
    types = {"feature_types": ["c"] + ["q"] * 4, "enable_categorical": True}
    problems = [
        ({}, xgboost.DMatrix(table, y, enable_categorical=True)),
        ({"objective": "reg:gamma"}, xgboost.DMatrix(np.abs(X).round(), np.exp(signal), **types)),
        ({"objective": "multi:softprob", "num_class": 2}, xgboost.DMatrix(X, signal > 0)),
        ({"objective": "binary:logistic", "booster": "dart"}, xgboost.DMatrix(X, signal > 0)),
        ({"objective": "reg:quantileerror", "quantile_alpha": 0.2}, xgboost.DMatrix(X, signal)),
        (
            {"multi_strategy": "multi_output_tree"},
            xgboost.DMatrix(X, labels_for("columns", signal)),
        ),
    ]
    settings = {"max_depth": 2, "nthread": 1, "verbosity": 0}
    return [bytes(xgboost.train(settings | own, data, 2).save_raw(form)) for own, data in problems]


def lightgbm_samples():
    (X, signal), (table, y) = numeric(), frame()
    problems = [
        ({}, lightgbm.Dataset(table, y)),
        ({"objective": "binary", "zero_as_missing": True}, lightgbm.Dataset(X, signal > 0)),
        ({"objective": "multiclass", "num_class": 2}, lightgbm.Dataset(X, signal > 0)),
        (
            {"objective": "huber", "boosting": "rf", "feature_fraction": 0.8},
            lightgbm.Dataset(
                np.abs(X).round(), np.nan_to_num(X[:, 0]) ** 2, categorical_feature=[0]
            ),
        ),
    ]
    settings = {"num_leaves": 4, "num_threads": 1, "verbose": -1, "min_data_per_group": 5}
    models = (lightgbm.train(settings | own, data, 2) for own, data in problems)
    return [model.model_to_string().encode() for model in models]


def to_json(document):
    return json.dumps(document).encode()


def from_ubjson(content):
    return json.loads(json.dumps(ubjson.loads(content), default=np.ndarray.tolist))


def to_ubjson(document):
    def typed(value):
        if isinstance(value, dict):
            return {key: typed(entry) for key, entry in value.items()}
        if isinstance(value, list):
            if value and all(isinstance(entry, float) for entry in value):
                with np.errstate(over="ignore"):
                    return np.array(value, np.float32)
            return [typed(entry) for entry in value]
        is_writable = isinstance(value, int) and abs(value) < 2**63
        return value if is_writable else str(value).encode(errors="replace").decode()

    return ubjson.dumps(typed(document))


def from_lines(content):
    """Sections of words by key. What follows the trees stays whole, as one section."""
    body, end, tail = content.decode().partition("end of trees")
    sections = [[line.partition("=") for line in part.split("\n")] for part in body.split("\n\n")]
    keyed = [{key + sign: words.split() for key, sign, words in lines} for lines in sections]
    return [*keyed, {end + tail: []}]


def to_lines(document):
    def text(value, separator):
        if isinstance(value, dict):
            return "\n".join(key + text(words, " ") for key, words in value.items())
        return (
            separator.join(text(v, " ") for v in value) if isinstance(value, list) else str(value)
        )

    return text(document, "\n\n").encode(errors="replace")


FORMATS = {
    "rboost": Format(load_own, json.loads, to_json, own_samples),
    "xgboost-json": Format(
        rboost.Booster.from_xgboost, json.loads, to_json, lambda: xgboost_samples("json")
    ),
    "xgboost-ubjson": Format(
        rboost.Booster.from_xgboost, from_ubjson, to_ubjson, lambda: xgboost_samples("ubj")
    ),
    "lightgbm": Format(rboost.Booster.from_lightgbm, from_lines, to_lines, lightgbm_samples),
}
