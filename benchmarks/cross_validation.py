"""Time rboost.cv against xgboost.cv on a Parquet file with a 0/1 column named target."""

import argparse
import timeit

import pandas as pd
import rboost
import xgboost

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
X = pd.read_parquet(parser.parse_args().file)
y = X.pop("target")
losses = {}


def with_rboost():
    # xgboost.cv always measures the training parts too.
    result = rboost.cv({"objective": "logistic"}, X, y, folds=5, return_train_score=True)
    losses[with_rboost] = result.scores["logloss"]


def with_xgboost():
    params = {"objective": "binary:logistic", "learning_rate": 0.1, "max_depth": 6}
    data = xgboost.DMatrix(X, y, enable_categorical=True)
    result = xgboost.cv(params, data, num_boost_round=100, nfold=5, stratified=True)
    losses[with_xgboost] = result["test-logloss-mean"].iloc[-1]


for library, run in [(rboost, with_rboost), (xgboost, with_xgboost)]:
    seconds = min(timeit.repeat(run, number=1, repeat=3))
    print(f"{library.__name__} {library.__version__}: {seconds:.2f} s, log loss {losses[run]:.4f}")
