"""One model, bit for bit, for any number of threads and any instruction set."""

import hashlib
import os
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy import sparse

import rboost
from random_problems import TREE_FIELDS, features, labels

N_ROWS = 34_000  # Past the size of one task, so that rows are shared between threads.
KINDS = ["continuous", "many ties", "few values", "few values", "mostly zero", "infinite"]


def log_cosh(y, raw):
    slope = np.tanh(raw - y)
    return slope, 1 - slope**2


CASES = {
    "squared_error": {"max_bin": 700, "reg_alpha": 0.5, "monotone_constraints": {0: 1}},
    "logistic": {"subsample": 0.7, "colsample_bynode": 0.7, "categorical_features": [1]},
    "softmax": {"grow_policy": "lossguide", "max_leaves": 9, "n_estimators": 2},
    log_cosh: {"gamma": 5},
}


@cache
def fingerprints(n_jobs):
    rng = np.random.default_rng(0)
    X, weights = features(rng, N_ROWS, KINDS), rng.lognormal(size=N_ROWS)
    digests = []
    for objective, params in CASES.items():
        y = labels(rng, X, objective)
        table = sparse.csr_array(X) if objective == "squared_error" else X
        data = rboost.Dataset(table, y, None if objective == "softmax" else weights)
        for tree_method in ("exact", "approx", "hist"):
            model = rboost.Booster(objective=objective, tree_method=tree_method, n_jobs=n_jobs)
            vars(model).update({"n_estimators": 3, "max_depth": 5} | params)
            model.fit(data, eval_set=[data] if isinstance(objective, str) else None)
            digest = hashlib.sha256(model.predict(table).tobytes() + repr(model.history_).encode())
            for tree in model.trees_:
                digest.update(b"".join(getattr(tree, name).tobytes() for name in TREE_FIELDS))
            digests.append(f"{getattr(objective, '__name__', objective)} {tree_method}")
            digests[-1] += f" {digest.hexdigest()}"
    return digests


@pytest.mark.parametrize("n_jobs", [2, 7])
def test_any_thread_count(n_jobs):
    assert fingerprints(n_jobs) == fingerprints(1)


@pytest.mark.parametrize("level", ["scalar", "avx2", "avx512"])
def test_any_instruction_set(level):
    environment = os.environ | {"RBOOST_SIMD": level}
    printed = subprocess.check_output([sys.executable, __file__], env=environment, text=True)
    used, *digests = printed.splitlines()
    if level != "scalar" and used != level:
        pytest.skip(f"this processor lacks {level}")
    assert used == level
    assert digests == fingerprints(1)


if __name__ == "__main__":
    print(rboost._core.simd_level(), *fingerprints(2), sep="\n")
