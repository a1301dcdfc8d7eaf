"""Forks, interrupts, kills, threads and leaks."""

import copy
import pickle
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import rboost
from random_problems import assert_same_model, regression
from rboost._arrays import compress
from rboost._metrics import gauges
from scripts import on_linux, run_script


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
def test_a_fork_while_another_thread_makes_a_pool_does_not_hang():
    script = """
        import copy, signal, threading, time
        model, is_done = fit(), threading.Event()
        def make_pools(twin=copy.copy(model), rows=np.tile(X, (10, 1))):
            while not is_done.is_set():
                for twin.n_jobs in (30, 31):
                    twin.predict(rows)
        threading.Thread(target=make_pools).start()
        for _ in range(20):
            time.sleep(0.002)
            if not (pid := os.fork()):
                signal.alarm(10)
                fit(n_jobs=2)
                os._exit(0)
            if failure := os.waitpid(pid, 0)[1]:
                break
        is_done.set()
        print(failure)
    """
    assert run_script(script) == "0"


@on_linux
def test_threads_follow_the_cores_that_the_process_may_use():
    script = """
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        before = len(os.listdir("/proc/self/task"))
        fit()
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert int(run_script(script)) <= 1


@on_linux
def test_threads_follow_the_quota_of_a_container():
    """The quota is in plain files, which only a private mount namespace sees as its cgroups."""
    container = ["unshare", "--map-root-user", "--cgroup", "--mount", "sh", "-c"]
    container += ['mount -t tmpfs none /sys/fs/cgroup && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*container, "true"], check=False).returncode:
        pytest.skip("needs user namespaces")
    script = """
        from pathlib import Path
        cores, root = len(os.sched_getaffinity(0)), Path("/sys/fs/cgroup")
        (root / "cpu").mkdir()
        def allow(share):
            quota = int(share * 1000)
            version_1 = {"cpu/cpu.cfs_quota_us": quota, "cpu/cpu.cfs_period_us": 1000}
            version_2 = {"cpu.max": f"{quota} 1000", "cgroup.controllers": "cpu"}
            for name, content in (version_1 | version_2).items():
                (root / name).write_text(str(content))
            return rboost._core.available_threads()
        print([allow(cores + 1), allow(0.5), allow(1.9)] == [cores, 1, 1])
        before = status("Threads")
        fit()
        print(status("Threads") - before)
    """
    assert run_script(script, container).split() == ["True", "1"]


@on_linux
def test_workers_that_share_a_process_and_a_core_do_not_wait_for_each_other():
    script = """
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        import dask.array as da
        from distributed import Client
        options = dict(processes=False, dashboard_address="127.0.0.1:0")
        with Client(n_workers=2, threads_per_worker=1, **options):
            parts = da.from_array(X, chunks=(5000, 5))
            model = rboost.Booster(n_estimators=3).fit(parts, parts[:, 0], eval_set=[(X, X[:, 0])])
        print(np.array_equal(model.predict(X), fit().predict(X)))
    """
    assert run_script(script) == "True"


@contextmanager
def interrupted(after, delays):
    """Press Ctrl-C, and add to `delays` how long it took to work."""

    def clocks():
        return np.array([time.monotonic(), time.process_time()])

    began, timer = clocks(), threading.Timer(after, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    # A busy machine stretches the first clock, and threads add up on the second.
    # The time counts from when the signal was due, since a call that holds the GIL delays it.
    delays.append(min(clocks() - began) - after)


@contextmanager
def interrupted_promptly(after=0.3):
    with interrupted(after, delays := []):
        yield
    assert delays[0] < 1


def assert_stops_mid_sort(call):
    """Touching fresh memory can stall any one try, but a deaf sort would stall them all."""
    delays = []
    while len(delays) < 4 and min(delays, default=1) >= 0.25:
        with interrupted(0.1, delays):
            while True:
                call()
    assert min(delays) < 0.25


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


def test_the_starting_scores_of_many_outputs_can_be_interrupted(rng):
    X, y = regression(rng, 300_000)
    quantiles = rboost.objectives.Quantile(np.arange(1, 500) / 500)
    with interrupted_promptly():
        rboost.Booster(objective=quantiles, n_jobs=1).fit(X[:, :1], y)


@pytest.fixture(scope="module")
def shuffled():
    """So many distinct values that sorting them takes several times as long as an interrupt may."""
    return np.random.default_rng(0).uniform(1, 2, 12_000_000)


@pytest.mark.parametrize("objective", ["pairwise", "cox"])
def test_sorting_the_queries_or_times_can_be_interrupted(objective, shuffled):
    qid = shuffled.view(np.int64) if objective == "pairwise" else None
    data = rboost.Dataset(np.zeros((len(shuffled), 1), np.uint8), shuffled, qid=qid)
    rboost.Booster(n_estimators=0).fit(data)  # It keeps its bins.
    assert_stops_mid_sort(lambda: rboost.Booster(objective=objective, n_jobs=1).fit(data))


@pytest.mark.parametrize("name", ["auc", "ndcg", "concordance"])
def test_sorting_the_predictions_can_be_interrupted(name, shuffled):
    zeros = np.zeros(len(shuffled), np.uint8)
    data = rboost.Dataset(zeros[:, None], zeros + 0.5, qid=zeros if name == "ndcg" else None)
    (gauge,) = gauges(name, rboost.objectives.Cox(), data, n_jobs=1)
    assert_stops_mid_sort(lambda: gauge.measure(shuffled[None]))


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


def test_a_round_of_thousands_of_classes_can_be_interrupted(rng):
    X, y = rng.normal(size=(10_000, 5)), np.arange(10_000) % 2000
    with interrupted_promptly(after=0.05):
        rboost.Booster(objective="softmax", n_jobs=1).fit(X, y)


def test_saving_and_exporting_a_huge_model_can_be_interrupted(rng, tmp_path):
    X, y = regression(rng, 4000)
    tree = rboost.Booster(n_estimators=1, max_depth=None, reg_lambda=0, n_jobs=1).fit(X, y)
    tree.save(path := tmp_path / "model.json")
    start, _, rounds = path.read_text().partition('"rounds":[')
    path.write_text(start + '"rounds":[' + ",".join([rounds.removesuffix("]}")] * 150) + "]}")
    with interrupted_promptly(after=0.03):
        while True:
            rboost.Booster.load(path)
    model = rboost.Booster.load(path)
    for write in model.save, model.to_xgboost:
        with interrupted_promptly(after=0.03):
            write(tmp_path / "copy.json")
    assert [file.name for file in tmp_path.iterdir()] == ["model.json"]


KILLED_FITS = {
    "early stopping": "dict(subsample=0.7, colsample_bynode=0.6, early_stopping_rounds=4)",
    "classes": "dict(objective='softmax', tree_method='approx', max_bin=16, subsample=0.8)",
    "refitted leaves": "dict(objective='absolute_error', tree_method='exact', subsample=0.8)",
    "a loss alone": "dict(objective=rboost.Objective(loss=lambda y, raw: abs(y - raw) ** 1.5))",
}


@on_linux
@pytest.mark.parametrize("params", KILLED_FITS.values(), ids=KILLED_FITS)
def test_a_fit_killed_at_any_moment_resumes_to_the_unbroken_model(params, tmp_path):
    script = f"""
        import random, signal, time
        from pathlib import Path
        params, path = {params}, Path({str(tmp_path)!r}, "model.json")
        y = np.digitize(X[:, 0] + X[:, 4], [-1, 1])
        def train(model, *callbacks):
            model.objective = params.get("objective", model.objective)
            sets = [(X[:800, :4], y[:800]), (X[800:1200, :4], y[800:1200])]
            return model.fit(*sets[0], eval_set=sets, callbacks=callbacks, resume=True)
        def fresh():
            return rboost.Booster(n_estimators=25, learning_rate=0.2, **params)
        train(fresh()).save(unbroken := path.with_name("unbroken.json"))

        def child(pipe):
            model, rounds = rboost.Booster.load(path) if path.exists() else fresh(), []
            def report(state):
                os.write(pipe, b".")
                rounds.append(state.iteration)
                if len(rounds) == 5:  # Even a parent that is held up gets its kill in.
                    signal.pause()
            train(model, rboost.callbacks.Checkpoint(path, every=1), report)

        random.seed(0)
        for n_kills in range(100):
            heard, told = os.pipe()
            if not (pid := os.fork()):
                child(told)
                os._exit(0)
            os.close(told)
            if os.read(heard, 1):
                time.sleep(random.random() * 0.003)
                os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            if path.read_bytes() == unbroken.read_bytes():
                break
        train(rboost.Booster.load(path)).save(path)  # As after a kill that follows the last save.
        print(n_kills, path.read_bytes() == unbroken.read_bytes())
    """
    n_kills, is_same = run_script(script).split()
    assert int(n_kills) >= 2
    assert is_same == "True"


def test_one_fresh_model_serves_many_threads(rng):
    X, y = regression(rng, 3000)
    model = rboost.Booster(n_estimators=30).fit(X, y)
    calls = [
        lambda model: model.predict(X),
        lambda model: model.predict(X[:1]),
        lambda model: model.predict(X[:40], n_rounds=7),
        lambda model: model.apply(X),
        lambda model: model.shap_values(X[:100]),
        lambda model: list(model.staged_predict(X[:100])),
        lambda model: pickle.dumps(model),
    ] * 2
    expected, barrier = [call(model) for call in calls], threading.Barrier(len(calls))

    def together(call, model):
        barrier.wait()
        return call(model)

    with ThreadPoolExecutor(len(calls)) as pool:
        for _ in range(5):
            twin = pickle.loads(pickle.dumps(model))  # Its tables are made on first use.
            for found, right in zip(pool.map(together, calls, [twin] * 14), expected, strict=True):
                assert_array_equal(found, right)


def test_a_model_in_a_fit_answers_as_before_the_fit(rng):
    X, y = regression(rng)
    model, seen = rboost.Booster(n_estimators=3), []

    def ask(state):
        seen.append(pool.submit(model.predict, X).exception() or model.predict(X))

    with ThreadPoolExecutor(1) as pool:
        before = model.fit(X, y, callbacks=[ask]).predict(X)
        assert [type(error) for error in seen] == [rboost.NotFittedError] * 3
        model.fit(X, -y, callbacks=[ask])
    assert_array_equal(seen[3:], [before] * 3)


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_a_refit_during_a_prediction_does_not_mix_trees_and_classes(method, rng):
    X, y = regression(rng)
    model = rboost.RBoostClassifier(n_estimators=5).fit(X, np.where(y > 0, "high", "low"))
    expected = getattr(copy.copy(model), method)(X)

    class Refitting:
        """Stands in for another thread, whose fit ends while the margin is read."""

        def __array__(self, dtype=None, copy=None):
            model.fit(X, np.zeros(len(X)))
            return np.zeros(len(X))

    assert_array_equal(getattr(model, method)(X, base_margin=Refitting()), expected)
    assert model.classes_.tolist() == [0]


@on_linux
def test_two_thousand_fits_leak_neither_memory_nor_threads():
    script = """
        import contextlib, gc, pickle
        def squared(y, raw):
            return raw - y, 1.0
        def failing(y, raw):
            raise KeyError
        def fits(count):
            for at in range(count):
                rows = X[: 3000 if at % 5 == 0 else 100]  # The larger ones use the thread pools.
                model = rboost.Booster(
                    objective=["squared_error", squared, "huber", failing][at % 4],
                    tree_method=["hist", "approx", "exact"][at % 3],
                    n_estimators=1, max_depth=2, n_jobs=1 + at % 2, base_score=0,
                )
                with contextlib.suppress(KeyError):
                    model.fit(rows, rows[:, 0], eval_set=[(X[:50], X[:50, 0])])
                    pickle.loads(pickle.dumps(model)).shap_values(X[:1])
            gc.collect()
            return np.array([status("VmRSS"), status("Threads"), len(gc.get_objects())])
        settled = fits(240)
        print(*fits(2000) - settled)
    """
    kilobytes, threads, objects = map(int, run_script(script).split())
    assert kilobytes < 2000
    assert threads == 0
    assert objects < 100


def test_converting_a_large_sparse_matrix_can_be_interrupted(shuffled):
    n_rows, width = len(shuffled), 1 << 22
    columns = (shuffled.view(np.int64) % width).astype(np.int32)
    X = sparse.csr_array((shuffled, columns, np.arange(n_rows + 1)), (n_rows, width))
    assert_stops_mid_sort(lambda: compress(X, by_row=False, absent=0.0))
