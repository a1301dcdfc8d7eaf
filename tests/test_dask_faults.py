"""What a cluster refuses, and how a fit meets errors and lost workers."""

import os
import signal
import socket
import threading

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import wait

import rboost
from clusters import N_ROWS, assert_same_model, cluster, eventually, spread, table

X, SIGNAL = table()


@pytest.fixture(scope="module")
def shared_client():
    with cluster(3) as client:
        yield client


@pytest.fixture
def client(shared_client):
    """Has three workers at the start, and nothing of a fit on them at the end."""
    shared_client.wait_for_workers(3, timeout=60)
    yield shared_client

    def leftovers(dask_worker):
        threads = [each for each in threading.enumerate() if each.name.startswith("rboost-member")]
        return len(dask_worker.state.actors) + len(threads)

    assert eventually(lambda: not any(shared_client.run(leftovers).values()))


def kill_a_worker(client):
    def pid_if_busy(dask_worker):
        return os.getpid() if dask_worker.state.actors else 0

    os.kill(max(client.run(pid_if_busy).values()), signal.SIGKILL)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"tree_method": "exact"}, "'exact'.* use 'hist' or 'approx'"),
        ({"objective": "cox"}, "cox .* across workers"),
        ({"eval_metric": "concordance"}, "'concordance'.* across workers"),
        ({"eval_metric": rboost.Metric(lambda y, p: np.median(p), name="mid")}, "'mid'.* each row"),
        ({"objective": lambda y, raw: ((raw - y) / np.std(y), 1.0)}, "other rows.* across workers"),
        ({"objective": lambda y, raw: (raw - raw.mean() / 2 - y, 1.0)}, "other rows"),
        (
            {"objective": rboost.Objective(loss=lambda y, raw: (raw - y) ** 2 / y.var())},
            "other rows",
        ),
        ({"eval_metric": rboost.Metric(lambda y, p: np.abs(y - p) / y.mean())}, "other rows"),
    ],
)
def test_what_needs_all_rows_is_refused_by_name(client, params, message):
    data = rboost.Dataset(spread(client, X), spread(client, np.exp(SIGNAL)))
    with pytest.raises(ValueError, match=message):
        rboost.Booster(n_estimators=2, **params).fit(data, eval_set=[data])


def test_a_query_in_two_partitions_is_refused(client):
    qid = np.arange(N_ROWS) // 100
    with pytest.raises(ValueError, match=r"query 7 has rows in partitions \d and \d.*shuffle"):
        rboost.RBoostRanker().fit(spread(client, X), SIGNAL > 0, qid=spread(client, qid))


def test_bad_rows_are_named_by_their_place_in_the_whole(client):
    bad = np.where(np.arange(N_ROWS) == 2700, np.nan, 1.0)
    features = spread(client, X)
    with pytest.raises(ValueError, match="row 2700 of y"):
        rboost.Booster().fit(features, spread(client, bad))
    with pytest.raises(ValueError, match=r"sample_weight .* row 2700"):
        rboost.Booster().fit(features, SIGNAL, spread(client, bad))
    with pytest.raises(ValueError, match=r"partition \d: base_margin .* row 100"):
        rboost.Booster().fit(features, SIGNAL, base_margin=bad)
    with pytest.raises(ValueError, match="X has 3000 rows but y has 2999"):
        rboost.Booster().fit(features, da.from_array(SIGNAL[1:]))
    with pytest.raises(ValueError, match="0 rows"):
        rboost.Booster().fit(features[:0], SIGNAL[:0])


def test_what_would_fetch_every_row_is_refused(client):
    features, model = spread(client, X), rboost.Booster(n_estimators=1).fit(X, SIGNAL)
    for call in (
        lambda: rboost.cv(model, features, SIGNAL),
        lambda: model.staged_predict(features),
        lambda: rboost.RBoostRegressor(validation_fraction=0.2).fit(features, SIGNAL),
        lambda: rboost.RBoostClassifier(validation_fraction=0.2).fit(features, SIGNAL > 0),
    ):
        with pytest.raises(TypeError, match="Dask collection"):
            call()


def test_a_workers_warning_reaches_the_caller(client):
    with pytest.warns(UserWarning, match="no loss or metric takes"):
        rboost.Booster(n_estimators=1).fit(spread(client, X), SIGNAL, extra={"unused": SIGNAL})
    with pytest.warns(UserWarning, match="no split was made"):
        rboost.Booster(n_estimators=1).fit(spread(client, X), SIGNAL, np.full(N_ROWS, 1e-9))


def test_one_workers_exception_reaches_the_caller_and_frees_the_cluster(client):
    class OwnError(Exception):
        pass

    def objective(y, raw):
        if (y == SIGNAL[-1]).any() and len(np.unique(raw)) > 1:
            raise OwnError("on one worker")
        return raw - y, 1.0

    def tasks():
        return client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.tasks))

    features = spread(client, X)
    wait(features)
    before, model = tasks(), rboost.Booster(objective=objective)
    with pytest.raises(OwnError, match="on one worker") as kept:
        model.fit(features + 1, SIGNAL)
    assert eventually(lambda: tasks() <= before)
    assert kept.traceback[-1].name == "objective"
    assert not hasattr(model, "n_rounds_")


def test_an_interrupted_fit_keeps_its_rounds(client):
    model = rboost.Booster(n_estimators=100_000)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        model.fit(
            spread(client, X), SIGNAL, callbacks=[lambda state: state.iteration or timer.start()]
        )
    expected = rboost.Booster(n_estimators=model.n_rounds_).fit(X, SIGNAL)
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))


def test_killed_workers_cost_only_time(client, tmp_path):
    """One dies between two rounds, and another within the objective, while the rest wait for it."""
    trigger = tmp_path / "die"

    def loss(y, raw):
        try:
            trigger.unlink()
        except FileNotFoundError:
            return np.abs(y - raw)
        os.kill(os.getpid(), signal.SIGKILL)

    def saboteur(state):
        if state.iteration == 1:
            kill_a_worker(client)
        if state.iteration == 3:
            trigger.touch()

    def fit(place, callbacks):
        train, valid = rboost.Dataset(place(X), place(SIGNAL)), tuple(map(place, table(seed=1)))
        model = rboost.Booster(objective=rboost.Objective(loss=loss), n_estimators=6, subsample=0.7)
        return model.fit(train, eval_set=[train, valid], callbacks=callbacks)

    before = set(client.nthreads())
    remote = fit(lambda values: spread(client, values), [saboteur])
    assert not trigger.exists()
    assert before - set(client.nthreads())
    assert_same_model(remote, fit(np.asarray, []))


def test_rows_that_come_back_different_are_an_error(client):
    noisy = spread(client, X).map_blocks(lambda rows: np.random.default_rng().permutation(rows))
    with pytest.raises(RuntimeError, match="came out differently"):
        rboost.Booster().fit(
            noisy, SIGNAL, callbacks=[lambda state: state.iteration or kill_a_worker(client)]
        )


@pytest.mark.parametrize("how", ["scattered", "tied"])
def test_rows_that_cannot_come_back_are_an_error(client, how):
    worker = min(client.nthreads())
    if how == "scattered":
        future, message = client.scatter(X, workers=worker), "cannot compute them again"
    else:
        future, message = client.submit(np.copy, X, workers=worker), "none has come"
    features = da.from_delayed(future, X.shape, X.dtype)
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        pytest.raises(RuntimeError, match=message),
    ):
        rboost.Booster().fit(features, SIGNAL, callbacks=[lambda _: kill_a_worker(client)])


def test_a_worker_that_restarts_at_its_old_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def saboteur(state):
        if state.iteration == 1:
            (pid,) = client.run(os.getpid).values()
            kill_a_worker(client)
            assert eventually(lambda: not client.nthreads())
            client.wait_for_workers(1, timeout=60)
            assert client.run(os.getpid).keys() == {f"tcp://127.0.0.1:{port}"}
            assert pid not in client.run(os.getpid).values()

    with cluster(1, worker_port=port) as client:
        model = rboost.Booster(n_estimators=4).fit(spread(client, X), SIGNAL, callbacks=[saboteur])
    assert_same_model(model, rboost.Booster(n_estimators=4).fit(X, SIGNAL))
