"""Habits from other libraries get an error that names rboost's way."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rboost
import rboost.xgboost as xgb


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("lambda_l1", "reg_alpha"), ("lambda_l2", "reg_lambda"), ("iterations", "n_estimators")],
)
def test_another_librarys_parameter_names_its_counterpart(theirs, ours):
    with pytest.raises(TypeError, match=f"did you mean '{ours}'"):
        rboost.Booster(**{theirs: 1})


@pytest.mark.parametrize(("theirs", "ours"), [("binary", "logistic"), ("mae", "absolute_error")])
def test_another_librarys_objective_names_its_counterpart(theirs, ours):
    with pytest.raises(ValueError, match=f"did you mean '{ours}'"):
        rboost.Booster(objective=theirs).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(("theirs", "ours"), [("accuracy", "error"), ("l2", "rmse")])
def test_another_librarys_metric_names_its_counterpart(theirs, ours):
    with pytest.raises(ValueError, match=f"did you mean '{ours}'"):
        rboost.Booster(eval_metric=theirs).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("rows", [{"a": 1}, [{"a": 1}], np.zeros(1, [("a", float)])], ids=str)
def test_records_are_sent_to_a_data_frame(rows):
    with pytest.raises(TypeError, match="make a data frame"):
        rboost.Booster().fit(rows, [0])


@pytest.mark.parametrize(
    ("X", "advice"),
    [
        (pd.Series([1]), r"X\.to_frame\(\)"),
        (pl.Series([1]), r"X\.to_frame\(\)"),
        (xgb.DMatrix(np.ones((1, 1))), "Pass an array"),
    ],
)
def test_what_has_no_reshape_is_not_told_to_call_it(X, advice):
    with pytest.raises(ValueError, match=advice):
        rboost.Booster().fit(X, [0])


@pytest.mark.parametrize("model", [rboost.Booster, rboost.RBoostRegressor, rboost.RBoostClassifier])
@pytest.mark.parametrize("argument", ["X", "y", "sample_weight", "base_margin", "qid"])
def test_a_name_in_place_of_data_is_refused(model, argument):
    with pytest.raises(TypeError, match=f"{argument} is the text 'a'"):
        model().fit(**{"X": pd.DataFrame({"a": [0, 1]}), "y": [0, 1], argument: "a"})


def test_a_parameter_given_to_fit_or_cv_is_sent_to_the_model():
    with pytest.raises(TypeError, match="parameter of the model, not of fit"):
        rboost.RBoostRegressor().fit([[0], [1]], [0, 1], early_stopping_rounds=5)
    with pytest.raises(TypeError, match="parameter of the model, not of cv"):
        rboost.cv({}, [[0], [1]], [0, 1], verbose=True)


@pytest.mark.parametrize("cls", [rboost.Booster, rboost.RBoostRegressor])
def test_resume_takes_no_model_file(cls):
    with pytest.raises(TypeError, match="resume must be True or False"):
        cls().fit([[0], [1]], [0, 1], resume="model.json")


def test_stratified_takes_no_labels():
    with pytest.raises(TypeError, match="stratified must be True or False"):
        rboost.cv({}, [[0], [1]], [0, 1], folds=2, stratified=[0, 1])


@pytest.mark.parametrize(
    ("cls", "setting", "value"),
    [(rboost.Objective, "link", None), (rboost.Objective, "name", 3), (rboost.Metric, "name", 3)],
)
def test_a_setting_of_the_wrong_type_is_named(cls, setting, value):
    with pytest.raises(TypeError, match=f"{setting} must be"):
        cls(max, **{setting: value})
