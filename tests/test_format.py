"""Files and pickles of format version 1, which every later rboost must open.

Never regenerate what is in `format_1/`. A new version of the format gets a folder of its own.
"""

import datetime as dt
import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rboost
import rboost.xgboost

FOLDER = Path(__file__).parent / "format_1"
EXPECTED = json.loads((FOLDER / "predictions.txt").read_text())
ROWS = np.arange(60)
MATRIX = np.column_stack([np.where(ROWS % 9, ROWS * 7 % 11 - 4.0, np.nan), ROWS % 5, ROWS / 8])
TOWNS = pd.DataFrame(
    {"age": MATRIX[:, 0], "town": pd.Categorical.from_codes(ROWS % 5 - 1, list("zyxw"))}
)
EVERY_KIND = TOWNS.assign(
    **{
        "größe\n": np.where(ROWS % 7 < 2, np.inf, 1.0),
        "code": pd.Categorical.from_codes(ROWS % 3, [-1, 2**63, 2**70]),
        "share": ROWS % 4 / 4,
        "flag": pd.Categorical(ROWS % 11 < 5),
        "day": pd.to_datetime(ROWS * 13 % 17, unit="D"),
        "moment": pd.to_datetime(ROWS * 5 % 19, unit="h", utc=True),
        "wait": pd.to_timedelta(ROWS * 3 % 13, unit="s"),
        "hour": [dt.time(row * 7 % 23) for row in ROWS],
    }
)
FILES = {
    "everything": (rboost.Booster, EVERY_KIND),
    "quantiles": (rboost.RBoostRegressor, MATRIX),
    "classes": (rboost.RBoostClassifier, TOWNS),
    "labels": (rboost.RBoostClassifier, MATRIX),
    "ranker": (rboost.RBoostRanker, MATRIX),
    "from_xgboost": (rboost.Booster, MATRIX),
    "from_lightgbm": (rboost.Booster, TOWNS),
}
PICKLES = {"everything": EVERY_KIND, "classes": TOWNS, "xgboost": TOWNS}


def assert_predicts(model, name, X):
    found, expected = model.predict(X)[:12], np.array(EXPECTED[name])
    assert found.shape == expected.shape
    assert_array_equal(found, expected)


def holds(written, stored):
    """Whether a document has all that another has. Later releases may add keys."""
    if not isinstance(stored, dict):
        return written == stored
    return all(key in written and holds(written[key], value) for key, value in stored.items())


@pytest.mark.parametrize("name", FILES)
def test_a_file_predicts_as_it_did_and_loses_nothing(name, tmp_path):
    (cls, X), path = FILES[name], FOLDER / f"{name}.json"
    assert_predicts(cls.load(path), name, X)
    cls.load(path).save(tmp_path / "again.json")
    assert holds(json.loads((tmp_path / "again.json").read_bytes()), json.loads(path.read_bytes()))


def test_the_attributes_come_back():
    model = rboost.Booster.load(FOLDER / "everything.json")
    assert list(model.feature_names_in_) == list(EVERY_KIND)
    assert {int(at) for tree in model.trees_ for at in tree.feature} == set(range(-1, 10))
    assert model.best_iteration_ == model.n_rounds_ - 1 == 2
    assert model.history_["held out"]["worst"][3] == np.inf
    assert model.monotone_constraints == {"age": 1, 8: -1}
    assert_allclose(model.shap_values(EVERY_KIND[:1]), EXPECTED["shap"], rtol=0, atol=1e-12)

    classifier = rboost.RBoostClassifier.load(FOLDER / "classes.json")
    assert classifier.classes_.tolist() == ["high", "low", "mid"]
    assert (classifier.class_weight, classifier.objective) == ({"low": 2.0}, None)
    assert rboost.RBoostClassifier.load(FOLDER / "labels.json").predict(MATRIX).dtype == np.uint8


def softplus(raw):
    return np.logaddexp(0, raw)


LINKS = {
    "identity": lambda raw: raw,
    "log": np.exp,
    "logit": lambda raw: 1 / (1 + np.exp(-raw)),
    "softmax": lambda raw: np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True),
    "sorted": np.sort,
    "step": lambda raw: raw > 0,
    "softplus": softplus,
    "signed_square": lambda raw: raw * abs(raw),
    "gaps": lambda raw: np.column_stack([raw[:, 0], softplus(raw[:, 1:]) + 1e-6]).cumsum(axis=1),
}


@pytest.mark.parametrize("link", LINKS)
def test_each_link_keeps_its_name_and_meaning(link, tmp_path):
    document = json.loads((FOLDER / "classes.json").read_bytes()) | {"link": link}
    (tmp_path / "model.json").write_text(json.dumps(document))
    model = rboost.Booster.load(tmp_path / "model.json")
    assert_allclose(model.predict(TOWNS), LINKS[link](model.predict(TOWNS, raw=True)), rtol=1e-12)


def test_a_checkpoint_trains_on():
    model = rboost.RBoostRegressor.load(FOLDER / "quantiles.json").set_params(n_estimators=3)
    stages = list(model.fit(MATRIX, ROWS % 7, resume=True).staged_predict(MATRIX))
    assert len(stages) == 3
    assert_array_equal(stages[1][:12], EXPECTED["quantiles"])


def test_what_a_later_release_adds_is_passed_over(tmp_path):
    document = json.loads((FOLDER / "from_xgboost.json").read_bytes())
    metadata = document["metadata"]
    tree, features = document["rounds"][0][0], metadata["features"]
    for part in document, tree, metadata, metadata["parameters"], features, features["imported"]:
        part["novelty"] = [1]
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.warns(UserWarning, match="does not know: .'novelty'"):
        assert_predicts(rboost.Booster.load(tmp_path / "model.json"), "from_xgboost", MATRIX)


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickle_predicts_as_it_did(name):
    assert_predicts(pickle.loads((FOLDER / f"{name}.pickle").read_bytes()), name, PICKLES[name])


def test_pickles_name_no_private_module():
    y = ROWS % 2
    models = [
        rboost.Booster(objective=rboost.Objective(loss=np.hypot), eval_metric=rboost.Metric(max)),
        rboost.Booster(objective=rboost.objectives.Huber(), n_estimators=1).fit(TOWNS, y),
        rboost.RBoostClassifier(n_estimators=1).fit(TOWNS, y),
        rboost.xgboost.XGBClassifier(n_estimators=1).fit(MATRIX, y),
        rboost.Dataset(MATRIX, y),
        rboost.cv({"n_estimators": 1}, MATRIX, y, folds=2),
        *(cls.load(FOLDER / f"{name}.json") for name, (cls, _) in FILES.items()),
    ]
    names = [
        argument
        for operation, argument, _ in pickletools.genops(pickle.dumps(models, protocol=3))
        if operation.name == "GLOBAL" and argument.startswith("rboost")
    ]
    assert "rboost Booster" in names
    assert [name for name in names if "._" in name or " _" in name] == []


def test_a_pickle_keeps_the_callers_own_attributes():
    model = rboost.Booster.load(FOLDER / "ranker.json")
    model.threshold_ = 0.3
    assert pickle.loads(pickle.dumps(model)).threshold_ == 0.3


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint64, np.float32, str, object])
def test_classes_keep_their_type(dtype, tmp_path):
    y = (ROWS % 2).astype(str).astype(object) if dtype is object else (ROWS % 2).astype(dtype)
    model = rboost.RBoostClassifier(n_estimators=1).fit(MATRIX, y)
    model.save(tmp_path / "model.json")
    classes = rboost.RBoostClassifier.load(tmp_path / "model.json").classes_
    assert (classes.tolist(), classes.dtype.kind) == (model.classes_.tolist(), y.dtype.kind)


def test_names_that_are_not_unicode_are_kept(tmp_path):
    name = b"caf\xe9".decode(errors="surrogateescape")
    cells = pd.Series(np.where(ROWS % 2, name, "tea"), dtype=object)
    X = pd.DataFrame(cells.to_numpy(), columns=pd.Index([name], dtype=object), dtype=object)
    model = rboost.RBoostClassifier(n_estimators=5).fit(X, cells, eval_set={name: (X, cells)})
    model.save(tmp_path / "model.json")
    loaded = rboost.RBoostClassifier.load(tmp_path / "model.json")
    assert loaded.predict(X).tolist() == cells.tolist()
    assert [*loaded.feature_names_in_, *loaded.history_] == [name, name]
    with pytest.raises(ValueError, match=r"UTF-8, which cannot hold 'caf\\udce9'"):
        loaded.booster_.to_xgboost(tmp_path / "model.ubj")
