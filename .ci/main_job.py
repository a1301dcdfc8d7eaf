"""What an installed rboost must do with only its required dependencies. It writes files here."""

import pickle
import platform
from importlib import metadata, resources

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import rboost
import rboost.xgboost as xgb

assert rboost.__version__ == metadata.version("rboost")
assert all((resources.files(rboost) / name).is_file() for name in ("py.typed", "_core.pyi"))

random = np.random.default_rng(0)
X = random.normal(size=(20_000, 5))
y = 3 * X[:, 0] + X[:, 1] ** 2 + random.normal(size=len(X))
X[::10, 2] = np.nan
train, held = (X[:15_000], y[:15_000]), (X[15_000:], y[15_000:])

for method in ("hist", "approx", "exact"):
    model = rboost.Booster(tree_method=method, early_stopping_rounds=5, verbose=True)
    predicted = model.fit(*train, eval_set=[held]).predict(held[0])
    assert np.std(predicted - held[1]) < 1.1  # The noise is 1.
assert_allclose(model.shap_values(X[:100]).sum(axis=1), model.predict(X[:100]))

whole = rboost.Booster(n_estimators=5).fit(X, y)
batches = rboost.Dataset.from_batches(lambda: [train, held], cache_dir=".")
assert_array_equal(rboost.Booster(n_estimators=5).fit(batches).predict(X), whole.predict(X))

model.save("model.json")
model.to_xgboost("model.ubj")
assert_array_equal(rboost.Booster.load("model.json").predict(held[0]), predicted)
assert_array_equal(pickle.loads(pickle.dumps(model)).predict(held[0]), predicted)
foreign = xgb.Booster(model_file="model.ubj").predict(xgb.DMatrix(held[0]))
assert_allclose(foreign, predicted, atol=1e-4)


def pinball(y_true, raw):
    return np.maximum(0.9 * (y_true - raw), 0.1 * (raw - y_true))


upper = rboost.Booster(objective=rboost.Objective(loss=pinball), max_depth=3).fit(*train)
assert 0.87 < np.mean(held[1] < upper.predict(held[0])) < 0.93

rows = [[size, colour] for size in range(50) for colour in ("red", "green", "blue")]
is_green = [colour == "green" for _, colour in rows]
assert rboost.cv({"objective": "logistic", "eval_metric": "error"}, rows, is_green).scores == {
    "error": 0
}

versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "narwhals", "tqdm"))
print(f"rboost {rboost.__version__} works with Python {platform.python_version()}, {versions}")
