"""How a loss written in Python is called, measured and saved, and how mistakes are named."""

import pickle
import platform
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

from custom_losses import (
    N_TRAIN,
    absolute,
    held_out,
    normal,
    poisson,
    smooth_problem,
    squared,
)
from rboost import Booster, Dataset, Metric, Objective, cv
from scripts import run_script


@pytest.fixture(scope="module")
def problem():
    return smooth_problem()


def test_a_callable_gets_a_score_for_each_label_column(problem):
    X, signal = problem
    y = np.column_stack([signal, X[:, 2]])
    np.testing.assert_allclose(held_out(squared, X, y), held_out("squared_error", X, y), atol=1e-9)


def test_extra_columns_follow_their_rows(problem, rng):
    def tobit(y, raw, censored):
        z = (y - raw) / 0.3
        return -np.where(censored, stats.norm.logsf(z), stats.norm.logpdf(z))

    X, signal = problem
    latent = rng.normal(signal, 0.3)
    y, censored = np.minimum(latent, 0.3), latent > 0.3
    parts = slice(N_TRAIN), slice(N_TRAIN, None)
    train, valid = (Dataset(X[rows], y[rows], extra={"censored": censored[rows]}) for rows in parts)
    model = Booster(
        objective=Objective(loss=tobit, name="tobit"), max_depth=3, early_stopping_rounds=5
    )
    predictions = model.fit(train, eval_set=[valid]).predict(valid)
    expected = tobit(y[N_TRAIN:], predictions, censored[N_TRAIN:]).mean()
    assert model.history_["valid_0"]["tobit"][model.best_iteration_] == pytest.approx(expected)
    assert predictions[signal[N_TRAIN:] > 0.7].mean() > 0.6
    with pytest.raises(TypeError, match=r"valid_0.*needs 'censored'"):
        model.fit(train, eval_set=[(X, y)])


def test_qid_goes_only_to_a_function_that_names_it(problem):
    X, y = problem
    qid, seen = np.arange(len(y)) % 7, {}

    def named(y, raw, qid, **extra):
        seen["named"] = qid, set(extra)
        return squared(y, raw)

    def unnamed(y, raw, **extra):
        seen["unnamed"] = set(extra)
        return squared(y, raw)

    for objective in (named, unnamed):
        Booster(objective=objective, n_estimators=1).fit(X, y, qid=qid, extra={"cost": y})
    np.testing.assert_array_equal(seen["named"][0], qid)
    assert seen["named"][1] == seen["unnamed"] == {"cost"}


def test_an_extra_column_that_nothing_takes_is_reported(problem):
    X, y = problem
    with pytest.warns(UserWarning, match="exposure"):
        Booster(n_estimators=1).fit(X, y, extra={"exposure": y})


def test_arguments_are_read_only_may_be_kept_and_come_on_the_callers_thread(problem):
    X, y = problem
    kept = []

    def objective(y, raw):
        assert not y.flags.writeable and not raw.flags.writeable
        assert threading.current_thread() is threading.main_thread()
        kept.append((raw, raw.copy()))
        return squared(y, raw)

    Booster(objective=objective, n_estimators=5, n_jobs=2).fit(X, y)
    assert all(np.array_equal(raw, copy) for raw, copy in kept)


def test_a_saved_model_predicts_through_its_link_without_the_code(problem, tmp_path):
    X, y = problem
    objective = Objective(loss=lambda y, raw: normal(y, raw), n_outputs=2, link=["identity", "log"])
    model = Booster(objective=objective, n_estimators=3).fit(X, y)
    model.save(tmp_path / "model.json")
    for restored in (Booster.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(restored.predict(X), model.predict(X))
        np.testing.assert_allclose(
            restored.predict(X)[:, 1], np.exp(model.predict(X, raw=True)[:, 1])
        )
        with pytest.raises(ValueError, match=r"set model\.objective"):
            restored.fit(X, y)


@pytest.mark.parametrize("loss", [absolute, poisson])
def test_resuming_gives_the_unbroken_model(problem, loss):
    X, y = problem[0], np.exp(problem[1])
    whole, resumed = (
        Booster(objective=Objective(loss=loss), n_estimators=n).fit(X, y) for n in (6, 3)
    )
    resumed.n_estimators = 6
    np.testing.assert_array_equal(resumed.fit(X, y, resume=True).predict(X), whole.predict(X))


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        (Objective(loss=lambda y, raw: (raw - raw.mean() - y) ** 2), "gradient="),
        (
            Objective(loss=lambda y, raw: np.mean((raw - y) ** 2)),
            r"one value for each row.*\(6000,\)",
        ),
        (Objective(loss=squared), "returned a tuple"),
        (Objective(loss=lambda y, raw: np.log(y - raw - 5)), "finite.*round 0 row 0"),
        (absolute, r"pair.*Objective\(loss="),
        (lambda y, raw: ((raw - y)[1:], 1.0), r"shape \(6000,\)"),
        (lambda y, raw, sample_weight: squared(y, raw), "applies the weights itself"),
        (lambda predt, dtrain: squared(dtrain.get_label(), predt), "rboost.xgboost"),
    ],
)
def test_a_mistake_is_named(problem, objective, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Booster(objective=objective).fit(*problem)


def test_a_scorer_in_place_of_a_metric_is_named(problem):
    metrics = pytest.importorskip("sklearn.metrics")
    scorer = Metric(metrics.make_scorer(metrics.mean_absolute_error))
    with pytest.raises(TypeError, match="not a scikit-learn scorer"):
        Booster(eval_metric=scorer).fit(*problem, eval_set=[problem])


def test_a_stop_iteration_from_the_first_call_reaches_the_caller(problem):
    def exhausted(y, raw):
        raise StopIteration("no more")

    with pytest.raises(StopIteration, match="no more"):
        cv(Booster(objective=Objective(loss=exhausted)), *problem)


def test_weights_so_unequal_that_rows_vanish_are_refused(problem):
    X, y = problem
    with pytest.raises(ValueError, match="too unequal"):
        Booster(objective=squared).fit(X, y, np.r_[1e20, np.ones(len(y) - 1)])


def test_hessians_too_small_for_any_split_are_reported(problem):
    with pytest.warns(UserWarning, match="min_child_weight"):
        Booster(objective=lambda y, raw: (1e-9 * (raw - y), 1e-9), n_estimators=2).fit(*problem)


def test_an_infinite_evaluation_loss_drops_no_rounds(problem):
    X, y = problem[0], np.exp(problem[1])
    objective = Objective(loss=lambda y, raw: np.abs(y - raw) / y)
    model = Booster(objective=objective, n_estimators=5, early_stopping_rounds=2)
    model.fit(X, y, eval_set=[(X[:2], [0, 1])])
    assert model.history_["valid_0"]["loss"] == [np.inf] * 5
    assert model.n_rounds_ == 5


def test_differences_of_a_single_precision_loss_get_a_warning(problem):
    objective = Objective(loss=lambda y, raw: np.float32(y - raw) ** 2)
    with pytest.warns(UserWarning, match="returns float32"):
        Booster(objective=objective, n_estimators=1).fit(*problem)


@pytest.mark.parametrize(
    "objective",
    [
        Objective(loss=lambda y, mean: mean - y * np.log(mean), link="log"),
        Objective(loss=lambda y, p: -y * np.log(p) - (1 - y) * np.log(1 - p), link="logit"),
        Objective(
            loss=lambda y, raw: -stats.norm.logpdf(y, *raw.T), n_outputs=2, link=["identity", "log"]
        ),
    ],
)
def test_a_loss_that_takes_raw_for_the_prediction_gets_a_warning(problem, objective):
    X, signal = problem
    with pytest.warns(UserWarning, match="raw is the score before the link"):
        Booster(objective=objective, n_estimators=0).fit(X, signal > 0)


def test_the_loss_can_be_listed_among_other_metrics(problem):
    objective = Objective(loss=lambda y, raw: np.abs(y - raw))
    model = Booster(objective=objective, eval_metric=["mae", "loss"], n_estimators=2)
    history = model.fit(*problem, eval_set=[problem]).history_["valid_0"]
    assert history["loss"] == pytest.approx(history["mae"])


def test_an_evaluation_set_without_the_extra_columns_gets_a_warning(problem):
    X, y = problem
    model = Booster(objective=Objective(loss=lambda y, raw, cost=1: cost * (y - raw) ** 2))
    model.n_estimators = 1
    with pytest.warns(UserWarning, match=r"'valid_0' lacks the extra columns \['cost'\]"):
        model.fit(X, y, extra={"cost": 2 + y}, eval_set=[(X[:9], y[:9])])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_extra_columns_can_come_as_a_frame(problem, frame):
    X, y = problem
    model = Booster(objective=lambda y, raw, shift: (raw - y - shift, 1), n_estimators=0)
    model.fit(X, y, extra=frame({"shift": 5 - y}))
    assert model.base_score_ == pytest.approx(5)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="concerns glibc's allocator")
def test_temporary_arrays_are_not_faulted_in_anew_each_round():
    n_faults = run_script("""
        import resource
        X, faults = np.tile(X[:, :1], (3, 1)), []
        def count(state):
            faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
        objective = rboost.Objective(loss=lambda y, raw: np.log(np.cosh(y - raw)))
        rboost.Booster(objective=objective, n_estimators=12).fit(X, X[:, 0], callbacks=[count])
        print(np.median(np.diff(faults)))
    """)
    assert float(n_faults) < 100  # The pages of one array.
