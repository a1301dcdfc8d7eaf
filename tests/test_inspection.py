"""Importances, the text dump, the table, the repr and the plots."""

import copy
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shap
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal

from rboost import Booster, RBoostClassifier, cv, plot

draw = np.random.default_rng(0)
X = pd.DataFrame(
    {"$x^$": draw.normal(size=200), "a\n$b_$": draw.choice(["$^$", "q", "r"], 200), "flat": 1.0}
)
y = X["$x^$"] + 2 * (X["a\n$b_$"] == "$^$") + draw.normal(size=200) / 2


@pytest.fixture(scope="module")
def model():
    model = Booster(max_depth=2, learning_rate=0.5, early_stopping_rounds=3)
    return model.fit(X[:150], y[:150], eval_set={"_$v^$": (X[150:], y[150:])})


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def texts(ax):
    ax.figure.canvas.draw()  # This fails on names that are read as mathematics.
    return "\n".join(text.get_text() for text in ax.findobj(Text))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda trees: pickle.loads(pickle.dumps(trees))])
def test_a_copy_of_the_trees_is_equal_and_read_only(model, clone):
    assert any(tree.categories for tree in model.trees_)
    for tree, twin in zip(model.trees_, clone(model.trees_), strict=True):
        np.testing.assert_equal(vars(twin), vars(tree))
        assert not twin.value.flags.writeable
        with pytest.raises(TypeError):
            twin.categories[0] = ()
    assert b"rboost._" not in pickle.dumps(model.trees_)


def test_a_stump_as_text():
    stump = Booster(n_estimators=1, learning_rate=1, reg_lambda=0)
    assert repr(stump) == "Booster(n_estimators=1, learning_rate=1, reg_lambda=0)"
    stump.fit([[0], [0], [0], [1]], [0, 0, 0, 4])
    assert repr(stump).endswith("fitted: 1 round, 1 feature>")
    assert stump.dump().splitlines() == [
        "base score 1",
        "tree 0",
        "  [0] x0 < 0.5?  (missing: yes, gain 6, cover 4)",
        "    yes: [1] leaf -1  (cover 3)",
        "    no: [2] leaf +3  (cover 1)",
    ]


def test_dates_are_dumped_as_dates():
    days = pd.DataFrame({"day": pd.to_datetime(["2020-01-01", "2020-01-03"])})
    assert "day < 2020-01-02?" in Booster(n_estimators=1).fit(days, [0, 1]).dump(0)


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_the_table_predicts_and_gives_the_importances(model, backend):
    nodes = model.trees_to_dataframe(backend)
    nodes = nodes if backend == "pandas" else nodes.to_pandas()
    values = nodes.set_index(["tree", "node"])["value"]
    first_row = sum(values[leaf] for leaf in enumerate(model.apply(X)[0]))
    assert model.base_score_ + first_row == pytest.approx(model.predict(X)[0])
    totals = nodes.assign(split=1).groupby("feature")[["gain", "cover", "split"]].sum()
    for kind, expected in totals.reindex(X.columns, fill_value=0).items():
        assert_allclose(model.feature_importances(kind), expected)
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_learning_curves(model):
    ax = plot.learning_curve(model)
    assert_array_equal(ax.lines[0].get_ydata(), model.history_["_$v^$"]["rmse"])
    assert ax.lines[1].get_xdata()[0] == model.best_iteration_
    assert "_$v^$" in texts(ax)
    result = cv({"n_estimators": 3}, X, y)
    assert_array_equal(plot.learning_curve(result).lines[0].get_ydata(), result.mean["rmse"])


def test_feature_plots(model):
    given = plt.subplots()[1]
    assert plot.importances(model, "split", ax=given) is given
    counts = model.feature_importances("split")
    assert [bar.get_width() for bar in given.patches] == sorted(counts, reverse=True)
    assert "a\\n$b_$" in texts(given)
    ax = plot.split_values(model, "$x^$")
    assert sum(bar.get_height() for bar in ax.patches) == counts[0]
    assert "$x^$" in texts(ax)
    assert "a\\n$b_$" in texts(plot.split_values(model, 1))
    ax = plot.shap_summary(model, X[X.columns[::-1]])
    assert_array_equal(ax.collections[-1].get_offsets()[:, 0], model.shap_values(X)[:, 2])
    assert "$x^$" in texts(ax)


def test_tree_shows_every_leaf(model):
    shown, tree = texts(plot.tree(model)), model.trees_[0]
    assert all(f"{value:+.4g}" in shown for value in tree.value[tree.left < 0])
    assert shown.count("NaN") == np.sum(tree.left >= 0)
    assert "in {" in shown
    assert f"{np.sum(tree.left < 0)} more leaves" in texts(plot.tree(model, max_depth=0))


def test_prediction_plots(model):
    points = plot.predictions(model, X, y).collections[0].get_offsets()
    assert_array_equal(points, np.column_stack([model.predict(X), y]))
    ax = plot.staged_predictions(model, X[:40], y[:40], rounds=[1, 2])
    order = np.argsort(X["$x^$"][:40])
    assert_allclose(ax.lines[1].get_ydata(), model.predict(X[:40], n_rounds=2)[order])
    assert "$x^$" in texts(ax)


def test_calibration_of_one_class():
    labels = np.array(["a", "b", "c"])[np.digitize(y, [0, 1])]
    classifier = RBoostClassifier(n_estimators=20).fit(X, labels)
    shares = plot.predictions(classifier, X, labels, output=2).lines[0].get_ydata()
    assert (shares[0], shares[-1]) == (0, 1)
    with pytest.raises(ValueError, match="output="):
        plot.predictions(classifier, X, labels)


def test_the_shap_package_plots_the_values(model):
    values, names = model.shap_values(X), ["x", "level", "flat"]
    explanation = shap.Explanation(values[:, :-1], values[:, -1], X.to_numpy(), feature_names=names)
    assert "level" in texts(shap.plots.beeswarm(explanation, show=False))
    plt.figure()
    shap.plots.waterfall(explanation[0], show=False)
    assert f"{model.predict(X)[0]:.2f}"[:-1].lstrip("-") in texts(plt.gcf())
