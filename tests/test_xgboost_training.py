"""`rboost.xgboost` trains as the real XGBoost does: each test runs one script on both."""

import numpy as np
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose

import rboost.xgboost as xgb
from peer_data import assert_close32, labels_for, numeric, with_zeros

X, SIGNAL = numeric()
HELD, HELD_SIGNAL = numeric(seed=1)
WEIGHTS = np.linspace(0.5, 2, len(X))
# Small nodes would tie: several splits part their rows alike.
EXACT = {"tree_method": "exact", "max_depth": 3, "min_child_weight": 4, "nthread": 1}
AFT = {
    "objective": "survival:aft",
    "aft_loss_distribution": "logistic",
    "aft_loss_distribution_scale": 1.3,
}
SOFTMAX = {"objective": "multi:softprob", "num_class": 4}


def on_both(script):
    return script(xgb), script(xgboost)


def assert_same_trees(ours, theirs):
    ours, theirs = ours.trees_to_dataframe(), theirs.trees_to_dataframe()
    assert len(ours) > 2 * ours["Tree"].nunique()
    assert list(ours["Feature"]) == list(theirs["Feature"])
    # A split of the missing values from all others ties with its mirror image.
    for column in "Gain", "Cover":
        pair = (
            table.sort_values(["Tree", column])[column].astype(float) for table in (ours, theirs)
        )
        assert_allclose(*pair, rtol=2e-4, atol=2e-5)


def assert_same_log(ours, theirs):
    assert {name: list(log) for name, log in ours.items()} == {
        name: list(log) for name, log in theirs.items()
    }
    for name, log in theirs.items():
        for metric, values in log.items():
            assert_allclose(ours[name][metric], values, rtol=1e-5, atol=1e-6, err_msg=metric)


@pytest.mark.parametrize(
    ("params", "kind"),
    [
        ({}, "real"),
        ({"eta": "0.7", "lambda": 3, "alpha": 2}, "real"),
        ({"max_delta_step": 0.8}, "real"),
        ({"min_split_loss": 15, "base_score": -1}, "real"),
        ({"eval_metric": ["mae", "mape", "mphe"], "max_leaves": 2}, "real"),
        ({"monotone_constraints": "(1,0,0,-1)"}, "real"),
        ({"interaction_constraints": "[[0], [1, 2, 3]]"}, "real"),
        ({"objective": "reg:pseudohubererror", "huber_slope": 3}, "real"),
        ({}, "columns"),
        ({"objective": "reg:squaredlogerror"}, "positive"),
        ({"objective": "count:poisson"}, "positive"),
        ({"objective": "count:poisson", "max_delta_step": 0.2}, "positive"),
        ({"objective": "reg:gamma", "eval_metric": "gamma-nloglik"}, "positive"),
        ({"objective": "reg:tweedie", "tweedie_variance_power": 1.3}, "positive"),
        ({"objective": "survival:aft"}, "positive"),
        (AFT | {"eval_metric": "interval-regression-accuracy"}, "positive"),
        ({"objective": "reg:gamma", "scale_pos_weight": 2}, "grades"),
        ({"objective": "reg:logistic"}, "binary"),
        ({"objective": "binary:logistic", "scale_pos_weight": 3}, "binary"),
        ({"objective": "binary:logistic", "eval_metric": ["auc", "error@0.6", "ams@0"]}, "binary"),
        ({"objective": "binary:logitraw", "eval_metric": ["aucpr", "logloss"]}, "binary"),
        ({"objective": "binary:logistic"}, "tags"),
        (SOFTMAX | {"eval_metric": ["mlogloss", "merror", "auc"]}, "classes"),
        ({"num_class": 4}, "classes"),
    ],
    ids=str,
)
def test_exact_grows_the_same_trees(params, kind):
    def script(lib):
        y, log = labels_for(kind, SIGNAL), {}
        data = lib.DMatrix(X, y, weight=WEIGHTS)
        if params.get("objective") == "survival:aft":
            data.set_info(label_lower_bound=y, label_upper_bound=np.where(y > 2, np.inf, y))
        options = {"evals": [(data, "train")], "evals_result": log, "verbose_eval": False}
        model = lib.train(EXACT | params, data, 4, **options)
        return model, log, model.predict(lib.DMatrix(HELD))

    ours, theirs = on_both(script)
    assert_same_trees(ours[0], theirs[0])
    assert_same_log(ours[1], theirs[1])
    assert_close32(ours[2], theirs[2])
    assert ours[2].dtype == theirs[2].dtype


@pytest.mark.parametrize(
    "options",
    [
        {"data": with_zeros(X)},
        {"data": np.nan_to_num(X, nan=-999), "missing": -999},
        {"data": np.nan_to_num(X)},
        {"data": X, "base_margin": WEIGHTS},
    ],
    ids=["sparse", "marker", "complete", "margin"],
)
def test_missing_values_and_margins(options):
    def script(lib):
        model = lib.train(EXACT, data := lib.DMatrix(label=SIGNAL, **options), 4)
        return np.concatenate([model.predict(data), model.predict(lib.DMatrix(HELD))])

    assert_close32(*on_both(script))


@pytest.mark.parametrize(
    "params", [{}, {"gamma": 20}, {"grow_policy": "lossguide", "max_leaves": 7, "max_depth": 0}]
)
def test_hist_agrees_where_each_value_has_a_bin(params):
    def script(lib):
        data = lib.QuantileDMatrix(X.round(1), SIGNAL)
        return lib.train(EXACT | {"tree_method": "hist"} | params, data, 4).predict(data)

    assert_close32(*on_both(script))


def cauchy(raw, data):
    raw -= data.get_label()  # Scripts write to their argument.
    weights = data.get_weight()
    return weights * raw / (1 + raw**2), weights / (1 + raw**2)


def softmax(raw, data):
    shares = np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True)
    return shares - np.eye(4)[data.get_label().astype(int)], 2 * shares * (1 - shares)


@pytest.mark.parametrize(
    ("params", "obj", "kind"),
    [
        ({}, cauchy, "real"),
        ({"objective": "binary:logistic"}, cauchy, "binary"),
        ({"num_class": 4, "disable_default_eval_metric": True}, softmax, "classes"),
        ({"num_class": 4, "objective": "multi:softmax"}, None, "classes"),
    ],
)
def test_custom_objectives_and_metrics(params, obj, kind):
    def script(lib):
        data, log = lib.DMatrix(X, labels_for(kind, SIGNAL), weight=WEIGHTS), {}
        held = lib.DMatrix(HELD, labels_for(kind, HELD_SIGNAL))
        model = lib.train(
            EXACT | params,
            data,
            4,
            obj=obj,
            custom_metric=lambda seen, _: [("spread", float(seen.std())), ("axes", seen.ndim)],
            evals=[(data, "train"), (held, "held")],
            evals_result=log,
            verbose_eval=False,
        )
        return log, model.predict(held), model.predict(held, output_margin=True)

    ours, theirs = on_both(script)
    assert_same_log(ours[0], theirs[0])
    assert_close32(ours[1], theirs[1])
    assert_close32(ours[2], theirs[2])


@pytest.mark.parametrize(
    ("params", "kind"),
    [
        ({"objective": "reg:absoluteerror"}, "real"),
        ({"objective": "reg:quantileerror", "quantile_alpha": np.array([0.2, 0.8])}, "real"),
        ({"objective": "binary:hinge"}, "binary"),
        ({"objective": "survival:cox"}, "positive"),
        ({"objective": "rank:ndcg", "ndcg_exp_gain": False}, "classes"),
        ({"objective": "rank:pairwise", "lambdarank_num_pair_per_sample": 8}, "classes"),
        ({"objective": "rank:map"}, "binary"),
    ],
    ids=str,
)
def test_objectives_with_other_steps_do_about_as_well(params, kind):
    def script(lib):
        is_ranked, log = params["objective"].startswith("rank"), {}
        data, held = (
            lib.DMatrix(rows, labels_for(kind, y), group=[30] * 50 if is_ranked else None)
            for rows, y in (numeric(1500), numeric(1500, seed=1))
        )
        options = {"evals": [(held, "held")], "evals_result": log, "verbose_eval": False}
        lib.train({"max_depth": 3, "nthread": 1} | params, data, 30, **options)
        return {metric: values[-1] for metric, values in log["held"].items()}

    ours, theirs = on_both(script)
    assert list(ours) == list(theirs)
    ((metric, ratio),) = ((name, ours[name] / theirs[name]) for name in ours)
    assert ratio > 0.98 if "@" in metric else ratio < 1.1


def test_a_loop_that_brings_its_own_derivatives():
    def script(lib):
        data = lib.DMatrix(X, SIGNAL, weight=WEIGHTS)
        model = lib.Booster(EXACT, [data])
        for round_ in range(3):
            grad, hess = cauchy(model.predict(data, output_margin=True), data)
            model.boost(data, round_, grad=grad, hess=hess)
        return model.predict(data)

    assert_close32(*on_both(script))


def test_exact_leaves_out_rows_with_a_negative_hessian():
    def script(lib):
        def obj(raw, _):
            return raw - SIGNAL, np.where(SIGNAL > 1.5, -0.1, 1)

        model = lib.train(EXACT, lib.DMatrix(X.round(1), SIGNAL), 2, obj=obj)
        return model.inplace_predict(X.round(1)[SIGNAL <= 1.5])

    assert_close32(*on_both(script))


def test_the_start_of_a_class_without_rows():
    def script(lib):
        data = lib.DMatrix(X, labels_for("classes", SIGNAL))
        return lib.train(EXACT | {"num_class": 5, "eta": 1e-9}, data, 1).predict(
            data, output_margin=True
        )

    assert_close32(*on_both(script))


def test_median_significance_of_the_top_rows():
    def script(lib):
        data = lib.DMatrix(X, SIGNAL > 0, weight=WEIGHTS, base_margin=X[:, 4])
        return float(
            lib.train(EXACT | {"eval_metric": "ams@0.3"}, data, 1).eval(data).split(":")[1]
        )

    assert_close32(*on_both(script))


def test_a_matrix_serves_many_trainings():
    data = xgb.DMatrix(X, SIGNAL)
    for params, weights in ({}, None), ({"max_bin": 4}, None), ({"max_bin": 4}, WEIGHTS**4):
        data.set_info(weight=weights)
        found, expected = (
            xgb.train(params, rows, 2).predict(data)
            for rows in (data, xgb.DMatrix(X, SIGNAL, weight=weights))
        )
        assert np.array_equal(found, expected)


def test_early_stopping_prints_and_goes_on_alike(capfd):
    def script(lib):
        data, held = lib.DMatrix(X, SIGNAL), lib.DMatrix(HELD, HELD_SIGNAL)
        pairs = [*EXACT.items(), ("eta", 1), ("eval_metric", "mae"), ("eval_metric", "rmse")]
        first = lib.train(pairs, data, 2)
        options = {"evals": [(held, "held")], "early_stopping_rounds": 3, "verbose_eval": 4}
        model = lib.train(pairs, data, 50, xgb_model=first, **options)
        rounds = [first.num_boosted_rounds(), model.num_boosted_rounds(), model.best_iteration]
        words = capfd.readouterr().out.replace(":", " ").split()
        numbers = [float(word) for word in words if word[0].isdigit()]
        return [*rounds, model.best_score, *numbers], [w for w in words if not w[0].isdigit()]

    ours, theirs = on_both(script)
    assert ours[0] == pytest.approx(theirs[0], abs=2e-5)
    assert ours[1] == theirs[1] != []


def test_callbacks(tmp_path):
    def script(lib):
        class Deepen(lib.callback.TrainingCallback):
            def before_iteration(self, model, epoch, evals_log):
                model.set_param("max_depth", 1 + epoch % 3)
                return False

        (folder := tmp_path / lib.__name__).mkdir()
        data, held = lib.DMatrix(X, SIGNAL), lib.DMatrix(HELD, HELD_SIGNAL)
        callbacks = [
            Deepen(),
            lib.callback.LearningRateScheduler(lambda epoch: 0.9**epoch),
            lib.callback.TrainingCheckPoint(folder, interval=3),
            lib.callback.EarlyStopping(rounds=2, data_name="held", save_best=True, min_delta=0.02),
        ]
        evals = [(held, "held"), (data, "train")]
        model = lib.train(EXACT, data, 40, evals=evals, callbacks=callbacks, verbose_eval=False)
        files = sorted(file.name for file in folder.iterdir())
        return model.predict(data), model.num_boosted_rounds(), model.best_iteration, files

    ours, theirs = on_both(script)
    assert_close32(ours[0], theirs[0])
    assert ours[1:] == theirs[1:]


@pytest.mark.parametrize(
    "options",
    [
        {"nfold": 4, "seed": 3, "metrics": ["mae", "rmse"]},
        {"stratified": True, "fpreproc": lambda a, b, params: (a, b, params | {"eta": 0.5})},
        {"fpreproc": lambda a, b, params: (a, b, params | {"eta": params["eta"] / 2})},
        {"folds": [(np.arange(200), np.arange(200, 300))], "obj": cauchy},
        {"custom_metric": lambda predictions, _: ("mean", float(predictions.mean()))},
        {"shuffle": False, "num_boost_round": 40, "early_stopping_rounds": 1},
    ],
)
def test_cv_gives_the_same_table(options):
    def script(lib):
        y = SIGNAL > 0 if "stratified" in options else SIGNAL
        params = EXACT | {"eta": 1, "min_child_weight": 12, "max_depth": 2}
        return lib.cv(params, lib.DMatrix(X, y, weight=WEIGHTS), **{"num_boost_round": 3} | options)

    ours, theirs = on_both(script)
    assert list(ours) == list(theirs)
    assert_allclose(ours, theirs, atol=1e-5)


def test_cv_keeps_queries_whole():
    def script(lib):
        seen = []

        def note(train, test, params):
            seen.append((test.get_group().tolist(), test.get_label().tolist()))
            return train, test, params

        data = lib.DMatrix(X, labels_for("classes", SIGNAL), group=np.arange(1, 25))
        lib.cv({"objective": "rank:ndcg", "nthread": 1}, data, 1, fpreproc=note)
        return seen

    ours, theirs = on_both(script)
    assert ours == theirs


def test_training_goes_on_from_a_file_of_the_real_one(tmp_path):
    params, y = EXACT | {"objective": "binary:logitraw"}, SIGNAL > 0
    xgboost.train(params, xgboost.DMatrix(X, y, weight=WEIGHTS), 2).save_model(tmp_path / "a.json")

    def script(lib):
        data = lib.DMatrix(X, y, weight=WEIGHTS)
        model = lib.train(EXACT, data, 2, xgb_model=tmp_path / "a.json")
        data.set_label(~y)
        model.update(data, 4)
        return model.predict(data)

    assert_close32(*on_both(script))


@pytest.mark.parametrize("given", [{}, {"lambdarank_num_pair_per_sample": 9, "ndcg_exp_gain": 0}])
def test_a_file_keeps_the_settings_of_ranking(given):
    info = {"label": labels_for("classes", SIGNAL), "group": [50] * 6, "base_margin": X[:, 4]}
    stumps = {"tree_method": "exact", "max_depth": 1, "nthread": 1}
    params = stumps | {"objective": "rank:ndcg"} | given
    files = on_both(lambda lib: lib.train(params, lib.DMatrix(X, **info), 1).save_raw())
    expected = xgboost.train(params, xgboost.DMatrix(X, **info), 2)
    for file in files:
        for lib in xgb, xgboost:
            model = lib.train(stumps, lib.DMatrix(X, **info), 1, xgb_model=file)
            assert_close32(model.inplace_predict(X), expected.inplace_predict(X))


def test_a_file_with_sampled_pairs_predicts_but_does_not_train_on():
    params, y = {"objective": "rank:ndcg", "lambdarank_pair_method": "mean"}, SIGNAL > 0
    theirs = xgboost.train(params, xgboost.DMatrix(X, y), 1)
    ours = xgb.Booster(model_file=theirs.save_raw())
    assert_close32(ours.inplace_predict(X), theirs.inplace_predict(X))
    with pytest.raises(ValueError, match="lambdarank_pair_method='mean'"):
        ours.update(xgb.DMatrix(X, y), 1)


def test_log_loss_of_certain_predictions():
    def script(lib):
        data = lib.DMatrix(X, SIGNAL > 0)
        params = {"objective": "binary:hinge", "eval_metric": "logloss", "base_score": 1}
        model = lib.train(params, data, 0)
        return float(model.eval(data).rpartition(":")[2])

    assert_close32(*on_both(script))


@pytest.mark.parametrize(
    "params",
    [
        {"device": "cuda"},
        {"tree_method": "gpu_hist"},
        {"booster": "gblinear"},
        {"booster": "dart"},
        {"rate_drop": 0.1},
        {"num_parallel_tree": 4},
        {"multi_strategy": "multi_output_tree"},
        {"sampling_method": "gradient_based"},
        {"updater": "refresh"},
        {"max_cat_to_onehot": 1},
        {"objective": "reg:expectileerror"},
    ],
    ids=str,
)
def test_refuses_what_it_cannot_follow(params):
    (value,) = params.values()
    with pytest.raises(xgb.core.XGBoostError, match=f"does not support.*{value}"):
        xgb.train(params, xgb.DMatrix(X, SIGNAL))


def test_auc_with_a_class_that_has_no_rows_is_nan():
    def script(lib):
        data, params = lib.DMatrix(X, SIGNAL > 0), {"num_class": 3, "eval_metric": "auc"}
        return lib.train(params | {"objective": "multi:softprob"}, data, 1).eval(data)

    with pytest.warns(UserWarning, match="one class|only positive or negative"):
        assert on_both(script) == ("[0]\teval-auc:nan",) * 2


def test_a_metric_that_refuses_its_data_is_named():
    data = xgb.DMatrix(X, SIGNAL > 0)
    with pytest.raises(ValueError, match="cannot measure 'mape'"):
        xgb.train({"eval_metric": ["rmse", "mape"]}, data, 1).eval(data)


def test_auc_of_one_class_is_nan():
    data, log = xgb.DMatrix(X, np.ones(len(X))), {}
    params = {"objective": "binary:logistic", "eval_metric": "auc"}
    with pytest.warns(UserWarning, match="one class"):
        model = xgb.train(params, data, 1, [(data, "train")], evals_result=log, verbose_eval=False)
    assert np.isnan(log["train"]["auc"]).all()
    assert (model.predict(data) > 0.9999).all()


def test_warns_of_a_misspelt_parameter():
    with pytest.warns(UserWarning, match="max_dept.*not used"):
        xgb.train({"max_dept": 2}, xgb.DMatrix(X, SIGNAL), 1)
    with xgb.config_context(verbosity=0):
        assert xgb.train({"max_dept": 2}, xgb.DMatrix(X, SIGNAL), 1).num_boosted_rounds() == 1


@pytest.mark.parametrize(
    "params",
    [
        {"seed": np.int64(3), "subsample": np.float32(0.5)},
        {"objective": "rank:ndcg", "lambdarank_num_pair_per_sample": np.int64(3)},
        {"objective": "reg:pseudohubererror", "huber_slope": np.float32(2)},
        {"interaction_constraints": np.array([[0, 1], [1, 2]])},
    ],
)
def test_numpy_values_mean_what_plain_ones_do(params):
    data = xgb.DMatrix(X, SIGNAL > 0, qid=np.arange(len(X)) // 10)
    plain = {name: np.asarray(value).tolist() for name, value in params.items()}
    assert xgb.train(params, data, 2).save_raw() == xgb.train(plain, data, 2).save_raw()


@pytest.mark.parametrize(
    ("params", "callback", "message"),
    [
        ({}, xgb.callback.EvaluationMonitor(period=0), "period must be at least 1"),
        ({}, xgb.callback.TrainingCheckPoint(".", interval=0), "interval must be at least 1"),
        ({}, xgb.callback.TrainingCheckPoint("no/such/folder"), "is missing"),
        ({"eval_metric": np.mean}, xgb.callback.TrainingCallback(), "custom_metric="),
    ],
)
def test_bad_settings_are_refused_before_any_round(params, callback, message):
    with pytest.raises((TypeError, ValueError, FileNotFoundError), match=message):
        xgb.train(params, xgb.DMatrix(X, SIGNAL), 0, callbacks=[callback])


@pytest.mark.parametrize("method", ["before_iteration", "after_iteration"])
def test_a_stop_iteration_in_a_callback_reaches_the_caller(method):
    callback = xgb.callback.TrainingCallback()
    setattr(callback, method, lambda *_: next(iter(())))
    with pytest.raises(StopIteration):
        xgb.train({}, xgb.DMatrix(X, SIGNAL), 1, callbacks=[callback])


@pytest.mark.filterwarnings("ignore:.*LazyFrame")
def test_a_lazy_frame_is_collected():
    lazy = pl.DataFrame(X).lazy()

    def script(lib):
        model = lib.XGBRegressor(n_estimators=2, **EXACT).fit(lazy, SIGNAL)
        return model.predict(lazy), model.get_booster().predict(lib.DMatrix(lazy))

    assert_close32(*map(np.array, on_both(script)))
