"""Times a round of evaluation against XGBoost: one more stump's predictions, and a metric."""

import argparse
from functools import partial

import numpy as np
import xgboost

import rboost
from timing import least_times, print_header, print_row

N_TRAIN, QUERY_ROWS, ROUNDS = 2000, 50, 20
# Each metric with its objective, and XGBoost's names for the two.
CASES = [
    ("rmse", "logistic", "rmse", "binary:logistic"),
    ("logloss", "logistic", "logloss", "binary:logistic"),
    ("auc", "logistic", "auc", "binary:logistic"),
    ("average_precision", "logistic", "aucpr", "binary:logistic"),
    ("mlogloss", "softmax", "mlogloss", "multi:softprob"),
    ("tweedie_deviance", "tweedie", "tweedie-nloglik@1.5", "reg:tweedie"),
    ("ndcg@10", "lambdarank", "ndcg@10", "rank:ndcg"),
    ("map@10", "lambdarank", "map@10", "rank:ndcg"),
    ("cox_nll", "cox", "cox-nloglik", "survival:cox"),
]


def generate(n_rows, objective):
    """Features, labels and keywords. The margins keep predictions distinct, as in a deep model."""
    random = np.random.default_rng(n_rows)
    X = random.standard_normal((n_rows, 4), dtype=np.float32)
    signal = X.sum(axis=1) + random.standard_normal(n_rows)
    y = {"softmax": np.digitize(signal, [-1, 1]), "cox": np.exp(signal)}.get(objective, signal > 0)
    margin = random.standard_normal((n_rows, 3) if objective == "softmax" else n_rows)
    qid = np.arange(n_rows) // QUERY_ROWS if objective == "lambdarank" else None
    return X, y.astype(float), {"base_margin": margin, "qid": qid}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    print_header("metric", "ms a round", "XGBoost", "speed-up")
    for metric, objective, their_metric, their_objective in CASES:
        sets = [generate(n_rows, objective) for n_rows in (N_TRAIN, options.rows)]
        shared = {"max_depth": 1, "n_jobs": options.threads}
        train, valid = (rboost.Dataset(X, y, **rest) for X, y, rest in sets)
        model = rboost.Booster(
            objective=objective, eval_metric=metric, n_estimators=ROUNDS, **shared
        )
        ours = partial(model.fit, train, eval_set=[valid])
        train, valid = (xgboost.DMatrix(X, y, **rest) for X, y, rest in sets)
        params = shared | {"objective": their_objective, "eval_metric": their_metric}
        params |= {"num_class": 3} if objective == "softmax" else {}
        theirs = partial(
            xgboost.train, params, train, ROUNDS, evals=[(valid, "valid")], verbose_eval=False
        )
        times = [1000 * time / ROUNDS for time, _ in least_times([ours, theirs], options.repeats)]
        print_row(metric, *(f"{time:.2f}" for time in times), f"{times[1] / times[0]:.1f}")


if __name__ == "__main__":
    main()
