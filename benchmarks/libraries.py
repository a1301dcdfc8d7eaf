"""Each library's way from raw data to a model, with the same settings.

A trainer returns the model's prediction function, or None if it cannot do the workload.
"""

from functools import partial

import daal4py
import hessboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy import sparse

import rboost

RATE, LAMBDA, MIN_CHILD_WEIGHT, MAX_BIN = 0.1, 1.0, 1.0, 256


def train_rboost(work, data, threads):
    model = rboost.Booster(
        objective=data.objective,
        n_estimators=work.rounds,
        learning_rate=RATE,
        max_depth=work.depth,
        tree_method=work.method,
        max_bin=MAX_BIN,
        reg_lambda=LAMBDA,
        min_child_weight=MIN_CHILD_WEIGHT,
        n_jobs=threads,
        **work.sampling,
    )
    return model.fit(data.X, data.y, data.weights, qid=data.qid).predict


def xgboost_params(work, data, threads):
    objective = {
        "squared_error": {"objective": "reg:squarederror"},
        "logistic": {"objective": "binary:logistic"},
        "poisson": {"objective": "count:poisson"},
        "tweedie": {"objective": "reg:tweedie"},
        "lambdarank": {"objective": "rank:ndcg"},
        "softmax": {"objective": "multi:softprob", "num_class": data.n_classes},
    }[data.objective]
    shared = {
        "eta": RATE,
        "lambda": LAMBDA,
        "min_child_weight": MIN_CHILD_WEIGHT,
        "max_bin": MAX_BIN,
    }
    return (
        objective
        | shared
        | work.sampling
        | {"max_depth": work.depth, "tree_method": work.method, "nthread": threads}
    )


def train_xgboost(work, data, threads):
    matrix = xgboost.QuantileDMatrix if work.method == "hist" else xgboost.DMatrix
    train = matrix(
        data.X, data.y, weight=data.weights, qid=data.qid, nthread=threads, enable_categorical=True
    )
    return xgboost.train(xgboost_params(work, data, threads), train, work.rounds).inplace_predict


def train_hessboost(work, data, threads):
    train = hessboost.DMatrix(data.X, data.y, weight=data.weights, qid=data.qid)
    return hessboost.train(xgboost_params(work, data, threads), train, work.rounds).predict


def train_lightgbm(work, data, threads, quantized=False):
    if work.method != "hist" or data.y.ndim > 1:
        return None
    params = {
        "objective": {"squared_error": "l2", "logistic": "binary", "softmax": "multiclass"}.get(
            data.objective, data.objective
        ),
        "num_class": data.n_classes if data.objective == "softmax" else 1,
        "learning_rate": RATE,
        "max_depth": work.depth,
        "num_leaves": 2**work.depth,
        "max_bin": MAX_BIN - 1,
        "lambda_l2": LAMBDA,
        "min_sum_hessian_in_leaf": MIN_CHILD_WEIGHT,
        # When quantized, its estimate of a leaf's rows is rough, so it keeps its default.
        "min_data_in_leaf": 20 if quantized else 1,
        "bagging_freq": int("subsample" in work.sampling),
        "use_quantized_grad": quantized,
        "num_threads": threads,
        "verbose": -1,
    }
    sizes = None if data.qid is None else np.unique(data.qid, return_counts=True)[1]
    train = lightgbm.Dataset(data.X, data.y, weight=data.weights, group=sizes)
    try:
        return lightgbm.train(params | work.sampling, train, work.rounds).predict
    except lightgbm.basic.LightGBMError:  # Quantized, it fails a check of its own on some data.
        return None


def train_onedal(work, data, threads):
    has_categories = isinstance(data.X, pd.DataFrame) and (data.X.dtypes == "category").any()
    if (
        work.method != "hist"
        or work.sampling
        or data.objective in ("poisson", "tweedie", "lambdarank")
        or data.y.ndim > 1
        or sparse.issparse(data.X)
        or has_categories
    ):
        return None
    X = np.ascontiguousarray(data.X, dtype=np.float32)
    if np.isnan(X.sum()):
        return None
    daal4py.daalinit(threads)
    settings = {
        "fptype": "float",
        "splitMethod": "inexact",
        "maxIterations": work.rounds,
        "maxTreeDepth": work.depth,
        "shrinkage": RATE,
        "lambda_": LAMBDA,
        "minObservationsInLeafNode": 1,
        "maxBins": MAX_BIN,
    }
    if data.objective == "squared_error":
        trainer = daal4py.gbt_regression_training(**settings)
        predictor = daal4py.gbt_regression_prediction(fptype="float")
        field, columns = "prediction", 0
    else:
        trainer = daal4py.gbt_classification_training(data.n_classes, **settings)
        wanted = "computeClassProbabilities"
        predictor = daal4py.gbt_classification_prediction(
            data.n_classes, "float", resultsToEvaluate=wanted
        )
        field, columns = "probabilities", 1 if data.objective == "logistic" else slice(None)
    model = trainer.compute(X, data.y[:, None]).model
    return lambda X: getattr(
        predictor.compute(np.ascontiguousarray(X, dtype=np.float32), model), field
    )[:, columns]


TRAINERS = {
    "rboost": train_rboost,
    "XGBoost": train_xgboost,
    "hessboost": train_hessboost,
    "LightGBM": train_lightgbm,
    "quantized": partial(train_lightgbm, quantized=True),
    "oneDAL": train_onedal,
}
