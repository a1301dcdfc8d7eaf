"""Test loss on frames with categories: early stopping at rate 0.1, and all else default."""

import argparse
import statistics
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.metrics import log_loss, mean_tweedie_deviance

import rboost
from timing import print_header, print_row

ROUNDS, RATE, PATIENCE, POWER = 2000, 0.1, 30, 1.5
FIRST_SEED = 10  # The categorical rule was chosen on earlier seeds.


def with_rboost(train, valid, X, is_binary):
    model = rboost.Booster(
        objective="logistic" if is_binary else "tweedie",
        n_estimators=ROUNDS,
        learning_rate=RATE,
        early_stopping_rounds=PATIENCE,
    )
    return model.fit(*train, eval_set=[valid]).predict(X)


def with_xgboost(train, valid, X, is_binary):
    params = {"objective": "binary:logistic" if is_binary else "reg:tweedie", "eta": RATE}
    train, valid = (xgboost.DMatrix(*part, enable_categorical=True) for part in (train, valid))
    model = xgboost.train(
        params,
        train,
        ROUNDS,
        evals=[(valid, "valid")],
        early_stopping_rounds=PATIENCE,
        verbose_eval=False,
    )
    return model.inplace_predict(X, iteration_range=(0, model.best_iteration + 1))


def with_lightgbm(train, valid, X, is_binary):
    params = {
        "objective": "binary" if is_binary else "tweedie",
        "eta": RATE,
        "verbose": -1,
        "early_stopping_round": PATIENCE,
    }
    train = lightgbm.Dataset(*train)
    return lightgbm.train(params, train, ROUNDS, valid_sets=[train.create_valid(*valid)]).predict(X)


def with_catboost(train, valid, X, is_binary):
    categorical = list(X.select_dtypes("category"))

    def pool(X, y=None):
        return catboost.Pool(
            X.assign(**{name: X[name].cat.codes for name in categorical}),
            y,
            cat_features=categorical,
        )

    loss = "Logloss" if is_binary else f"Tweedie:variance_power={POWER}"
    params = {
        "loss_function": loss,
        "iterations": ROUNDS,
        "eta": RATE,
        "allow_writing_files": False,
    }
    # It starts Tweedie's score at 0, so it gets labels of mean 1.
    scale = 1 if is_binary else train[1].mean()
    train, valid = (pool(X, y / scale) for X, y in (train, valid))
    model = catboost.CatBoost(params).fit(
        train, eval_set=valid, early_stopping_rounds=PATIENCE, verbose=False
    )
    return (
        model.predict(pool(X), "Probability")[:, 1]
        if is_binary
        else scale * model.predict(pool(X), "Exponent")
    )


LIBRARIES = {
    "rboost": with_rboost,
    "XGBoost": with_xgboost,
    "LightGBM": with_lightgbm,
    "CatBoost": with_catboost,
}


def losses(path, seed):
    """Each library's log loss, or Tweedie deviance, on a 60/20/20 split. Exposure is a feature."""
    X = pd.read_parquet(path)
    y = X.pop("target").to_numpy(float)
    is_binary = set(np.unique(y)) == {0, 1}
    parts = np.split(
        np.random.default_rng(seed).permutation(len(y)), [len(y) // 5, len(y) // 5 * 2]
    )
    test, valid, train = ((X.iloc[rows], y[rows]) for rows in parts)
    predictions = (fit(train, valid, test[0], is_binary) for fit in LIBRARIES.values())
    return [
        log_loss(test[1], p) if is_binary else mean_tweedie_deviance(test[1], p, power=POWER)
        for p in predictions
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="Parquet files with a `target` column")
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    print_header("test loss", *LIBRARIES, "rboost over the better of XGBoost and LightGBM")
    ratios = []
    for path in options.files:
        mean = np.mean(
            [losses(path, seed) for seed in range(FIRST_SEED, FIRST_SEED + options.splits)], axis=0
        )
        ratios.append(mean[0] / min(mean[1:3]))
        print_row(path.stem, *(f"{loss:.5g}" for loss in mean), f"{ratios[-1]:.4f}")
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.4f}")


if __name__ == "__main__":
    main()
