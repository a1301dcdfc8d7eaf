"""Forks, interrupts, limits on cores, and damaged files."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rboost
from random_problems import assert_same_model, regression

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")

PREAMBLE = """
import os, numpy as np, rboost
X = np.random.default_rng(0).normal(size=(20_000, 5))
def fit(**params):
    return rboost.Booster(n_estimators=3, **params).fit(X, X[:, 0])
"""


def run_script(body):
    script = PREAMBLE + textwrap.dedent(body)
    return subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60).strip()


@on_linux
def test_a_forked_child_fits_the_same_model():
    script = """
        import multiprocessing
        def predictions(_):
            return fit(n_jobs=2).predict(X).tobytes()
        expected = predictions(None)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(predictions, range(2)) == [expected] * 2)
    """
    assert run_script(script) == "True"


@on_linux
def test_threads_follow_the_cores_that_the_process_may_use():
    script = """
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        before = len(os.listdir("/proc/self/task"))
        fit()
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert int(run_script(script)) <= 1


@contextmanager
def interrupted_promptly(after=0.3):
    timer = threading.Timer(after, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    started = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert time.monotonic() - started < after + 1


def test_an_interrupted_fit_keeps_its_finished_rounds(rng):
    X, y = regression(rng, 20_000)
    model = rboost.Booster(n_estimators=10**6, subsample=0.8, verbose=False)
    with interrupted_promptly():
        model.fit(X, y, eval_set=[(X, y)])
    assert 0 < model.n_rounds_ == len(model.history_["valid_0"]["rmse"])
    model.n_estimators = model.n_rounds_ + 1
    unbroken = rboost.Booster(n_estimators=model.n_estimators, subsample=0.8).fit(X, y)
    assert_same_model(model.fit(X, y, resume=True), unbroken)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_one_long_round_can_be_interrupted(n_jobs, rng):
    X, y = rng.normal(size=(20_000, 20)), rng.integers(0, 200, 20_000)
    model = rboost.Booster(objective="softmax", tree_method="exact", max_depth=None, n_jobs=n_jobs)
    with interrupted_promptly():
        model.fit(X, y)


def test_the_pairs_of_one_huge_query_can_be_interrupted(rng):
    X, y = regression(rng, 60_000)
    model = rboost.Booster(objective=rboost.objectives.Pairwise(top=len(y)))
    with interrupted_promptly():
        model.fit(X, y, qid=np.zeros(len(y)))


def test_long_rounds_of_cross_validation_can_be_interrupted(rng):
    X, y = regression(rng, 120_000)
    model = rboost.Booster(objective=rboost.objectives.Pairwise(top=len(y)), n_jobs=2)
    with interrupted_promptly():
        rboost.cv(model, X, y > np.median(y), qid=np.arange(len(y)) % 2, folds=2)


@pytest.mark.parametrize("method", ["predict", "shap_values"])
def test_a_long_prediction_can_be_interrupted(method, rng):
    X, y = regression(rng, 500)
    model = rboost.Booster(n_estimators=500, learning_rate=0.01, max_depth=10).fit(X, y)
    many = np.broadcast_to(X[0], (10**7 if method == "predict" else 10**6, X.shape[1]))
    with interrupted_promptly(after=0.1):
        getattr(model, method)(many)


@pytest.fixture
def saved(rng, tmp_path):
    X, y = regression(rng)
    model = rboost.Booster(n_estimators=2, max_depth=2, categorical_features=[2])
    model.fit(X, y + 3 * (X[:, 2] == 1), eval_set=[(X, y)]).save(tmp_path / "model.json")
    return model, X, tmp_path / "model.json"


def test_line_ends_and_a_byte_order_mark_change_nothing(saved):
    model, X, path = saved
    indented = json.dumps(json.loads(path.read_text()), indent=1)
    path.write_text(indented, encoding="utf-8-sig", newline="\r\n")
    assert_array_equal(rboost.Booster.load(path).predict(X), model.predict(X))


def test_a_truncated_file_is_refused(saved):
    path = saved[2]
    whole = path.read_bytes().rstrip()
    for length in range(0, len(whole), 13):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="model"):
            rboost.Booster.load(path)


def test_a_newer_format_is_refused(saved):
    path = saved[2]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 999}))
    with pytest.raises(ValueError, match="version 999"):
        rboost.Booster.load(path)


def places(container):
    keys = container if isinstance(container, dict) else range(len(container))
    for key in keys:
        yield container, key
        if isinstance(container[key], dict | list):
            yield from places(container[key])


def test_a_file_with_any_value_replaced_is_refused_or_works(saved):
    _, X, path = saved
    document = json.loads(path.read_text())
    del document["metadata"]["parameters"]  # They are checked when they are used.
    n_refused = 0
    for container, key in places(document):
        original = container[key]
        for container[key] in (-1, 0, 2**31 - 1, "text", None, []):
            path.write_text(json.dumps(document))
            try:
                model = rboost.Booster.load(path)
            except ValueError:
                n_refused += 1
                continue
            assert all(len(tree.left) for tree in model.trees_)
            if model.n_features_in_ == X.shape[1]:
                assert np.isfinite(model.predict(X[:20])).all()
        container[key] = original
    assert n_refused > 300


@on_linux
def test_a_save_that_fails_midway_leaves_the_old_file(saved):
    path = saved[2]
    before = path.read_bytes()
    script = f"""
        import resource
        model = fit()
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        try:
            model.save({str(path)!r})
        except OSError:
            print("failed")
    """
    assert run_script(script) == "failed"
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]
