"""Times the other ways to train against XGBoost's same way, on 200k x 28."""

import argparse
import re
from functools import partial

import numpy as np
import xgboost

import rboost
import rboost.xgboost
from timing import least_times, print_header, print_row
from workloads import dense

SHARED = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 6, "n_jobs": 2}
PARAMS = {"objective": "binary:logistic", "learning_rate": 0.1, "max_depth": 6, "nthread": 2}


def squared_error(y_true, raw):
    return raw - y_true, np.ones_like(raw)


def roads():
    """Each road's name, with rboost's call and XGBoost's."""
    data = dense(200_000, 28)
    X, y, valid = data.X, data.y, [(data.X_test, data.y_test)]
    amounts = dense(200_000, 28, 0).y
    grades, qid, valid_qid = dense(200_000, 28, 4), np.arange(len(y)) // 50, np.arange(50_000) // 50

    def both(ours, theirs, labels, ours_fit=None, theirs_fit=None):
        ours = rboost.Booster(**SHARED | ours)
        theirs = getattr(xgboost, theirs.pop("kind", "XGBRegressor"))(**SHARED | theirs)
        return (
            partial(ours.fit, X, labels, **ours_fit or {}),
            partial(theirs.fit, X, labels, verbose=False, **theirs_fit or {}),
        )

    def classes(fit=None, **params):
        return both(
            {"objective": "logistic"} | params, {"kind": "XGBClassifier"} | params, y, fit, fit
        )

    def script(xgb):
        return xgb.train(PARAMS, xgb.QuantileDMatrix(X, y), 100)

    yield (
        "scikit-learn classifier",
        partial(rboost.RBoostClassifier(**SHARED).fit, X, y),
        classes()[1],
    )
    yield "XGBoost-compatible module", partial(script, rboost.xgboost), partial(script, xgboost)
    yield "AUC every round", *classes({"eval_set": valid}, eval_metric="auc")
    yield (
        "row and column sampling",
        *classes(subsample=0.5, colsample_bytree=0.8, colsample_bynode=0.5),
    )
    yield "loss-guided, 63 leaves", *classes(grow_policy="lossguide", max_leaves=63, max_depth=30)
    yield (
        "ranking, NDCG every round",
        *both(
            {"objective": "lambdarank", "eval_metric": "ndcg@10"},
            {"kind": "XGBRanker", "eval_metric": "ndcg@10"},
            grades.y,
            {"qid": qid, "eval_set": [rboost.Dataset(grades.X_test, grades.y_test, qid=valid_qid)]},
            {"qid": qid, "eval_set": [(grades.X_test, grades.y_test)], "eval_qid": [valid_qid]},
        ),
    )
    yield (
        "quantile",
        *both(
            {"objective": rboost.objectives.Quantile(0.9)},
            {"objective": "reg:quantileerror", "quantile_alpha": 0.9},
            amounts,
        ),
    )
    yield (
        "custom objective",
        *both({"objective": squared_error}, {"objective": squared_error}, amounts),
    )
    yield (
        "five-fold cv",
        partial(
            rboost.cv, SHARED | {"objective": "logistic"}, X, y, folds=5, return_train_score=True
        ),
        lambda: xgboost.cv(PARAMS, xgboost.DMatrix(X, y), 100, nfold=5, stratified=True),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern that roads' names must match")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print_header("seconds", "rboost", "XGBoost", "ratio")
    for name, *calls in roads():
        if re.search(options.only, name):
            (ours, _), (theirs, _) = least_times(calls, options.repeats)
            print_row(name, f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.2f}")


if __name__ == "__main__":
    main()
