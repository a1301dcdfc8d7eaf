"""Callbacks, checkpoints and progress."""

import io
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from random_problems import assert_same_model, regression
from rboost import Booster, _progress
from rboost.callbacks import Callback, Checkpoint, LearningRateScheduler, TimeLimit

X = np.random.default_rng(0).normal(size=(300, 4))
y = X[:, 0] + np.random.default_rng(1).normal(size=300)
TRAIN, VALID = (X[:200], y[:200]), [(X[200:], y[200:])]


def test_hooks_run_in_order_and_true_stops():
    class Log(Callback):
        def before_fit(self, state):
            self.calls = ["start"]

        def before_round(self, state):
            self.calls.append((state.iteration, state.n_rounds))

        def after_round(self, state):
            self.calls.append((state.iteration, state.n_rounds))
            return state.iteration == 1

        def after_fit(self, state):
            self.calls.append(state.model.n_rounds_)

    log = Log()
    Booster().fit(X, y, callbacks=[lambda state: 7, log])
    assert log.calls == ["start", (0, 0), (0, 1), (1, 1), (1, 2), 2]


def test_state_matches_the_final_model():
    seen = []
    model = Booster(n_estimators=4).fit(
        *TRAIN, eval_set=VALID, callbacks=[lambda s: seen.append((s.model, s.score, s.best_gain))]
    )
    for round_, (partial, score, gain) in enumerate(seen):
        assert_array_equal(partial.predict(X), model.predict(X, n_rounds=round_ + 1))
        assert score == model.history_["valid_0"]["rmse"][round_]
        assert gain == model.trees_[round_].gain.max()


def test_schedule_equals_resuming_at_each_rate_and_can_be_reused():
    rates, expected = [0.5, 0.2, 0.05], Booster()
    for expected.n_estimators, expected.learning_rate in enumerate(rates, 1):
        expected.fit(X, y, resume=True)
    listed = LearningRateScheduler(rates)
    for schedule in (listed, listed, LearningRateScheduler(rates.__getitem__)):
        model = Booster(n_estimators=3).fit(X, y, callbacks=[schedule])
        assert_allclose(model.predict(X), expected.predict(X), atol=1e-12)
        assert model.learning_rate == 0.1


def test_time_limit_starts_afresh_in_each_fit(monkeypatch):
    clock, limit = [0.0], TimeLimit(2.5)
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    callbacks = [lambda _: clock.append(clock.pop() + 1), limit]
    assert [Booster().fit(X, y, callbacks=callbacks).n_rounds_ for _ in range(2)] == [3, 3]


def test_resuming_from_any_checkpoint_gives_the_unbroken_run(tmp_path):
    path, files = tmp_path / "model.json", []
    callbacks = [LearningRateScheduler(lambda round_: 0.4 * 0.9**round_), Checkpoint(path, every=1)]
    whole = Booster(early_stopping_rounds=5, subsample=0.7).fit(
        *TRAIN, eval_set=VALID, callbacks=[*callbacks, lambda _: files.append(path.read_bytes())]
    )
    assert len(files) == whole.n_rounds_ + 5
    for file in [*files, path.read_bytes()]:
        path.write_bytes(file)
        model = Booster.load(path).fit(*TRAIN, eval_set=VALID, callbacks=callbacks, resume=True)
        assert_array_equal(model.predict(X), whole.predict(X))
        assert (model.history_, model.best_iteration_) == (whole.history_, whole.best_iteration_)


def test_an_exception_arrives_unchanged_and_leaves_the_model():
    error, model = ValueError("mine"), Booster(n_estimators=2).fit(X, y)
    before = model.predict(X)

    def fail(state):
        raise error

    with pytest.raises(ValueError) as caught:
        model.fit(X, -y, callbacks=[fail])
    assert caught.value is error
    assert_array_equal(model.predict(X), before)


class Misspelt(Callback):
    def after_rounds(self, state): ...


@pytest.mark.parametrize(
    ("callbacks", "message"),
    [
        (print, "must be a list"),
        ([3], "a function of the state"),
        ([TimeLimit], "call it"),
        ([Misspelt()], "did you mean 'after_round'"),
        ([LearningRateScheduler([0.1])], "1 rates"),
        ([LearningRateScheduler(lambda _: -1)], "set -1 for round 0"),
        ([Checkpoint("no/such/folder.json")], "does not exist"),
        ([Checkpoint(".")], "is a folder"),
    ],
)
def test_bad_callbacks_are_refused(callbacks, message):
    with pytest.raises((TypeError, ValueError, OSError), match=message):
        Booster().fit(X, y, callbacks=callbacks)


@pytest.mark.parametrize(
    ("verbose", "is_terminal", "is_long", "is_shown"),
    [
        (True, False, False, True),
        (None, True, True, True),
        (None, True, False, False),
        (None, False, True, False),
        (False, True, True, False),
    ],
)
def test_progress(monkeypatch, verbose, is_terminal, is_long, is_shown):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(_progress, "LONG_FIT_SECONDS", 0 if is_long else 1000)
    model = Booster(n_estimators=3, verbose=verbose).fit(*TRAIN, eval_set=VALID)
    rmse, gain = model.history_["valid_0"]["rmse"][-1], model.trees_[-1].gain.max()
    assert bool(stream.getvalue()) == is_shown
    assert (f"rmse={rmse:.5g}, gain={gain:.3g}" in stream.getvalue()) == is_shown


def test_the_bar_ends_full_unless_the_fit_fails(capsys):
    Booster(verbose=True).fit(*TRAIN, callbacks=[lambda state: state.n_rounds == 3])
    assert " 3/3 " in capsys.readouterr().err.split("\r")[-1]
    with pytest.raises(ZeroDivisionError):
        Booster(verbose=True).fit(*TRAIN, callbacks=[lambda state: 1 / (3 - state.n_rounds)])
    assert " 3/100 " in capsys.readouterr().err.split("\r")[-1]


def test_extras_load_late_and_name_their_install_command():
    script = """
import sys, rboost
assert not {"sklearn", "matplotlib", "tqdm", "narwhals"} & set(sys.modules)
sys.modules.update(sklearn=None, matplotlib=None)
for name in ("RBoostRegressor", "plot"):
    try:
        getattr(rboost, name)
    except ImportError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert 'pip install "rboost[sklearn]"' in printed
    assert 'pip install "rboost[plot]"' in printed


@pytest.mark.parametrize("n_rows", [50, 3000])
def test_unwatched_rounds_give_the_model_of_watched_ones(n_rows, rng):
    """Without a callback, brief rounds go to the engine several at a time."""
    X, y = regression(rng, n_rows)
    params = {"n_estimators": 203, "max_depth": 2, "subsample": 0.8}
    seen = []
    watched = Booster(**params).fit(X, y, callbacks=[lambda s: seen.append(s.n_rounds)])
    assert seen == list(range(1, 204))
    assert_same_model(Booster(**params).fit(X, y), watched)
