import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from rboost import RBoostClassifier, RBoostRegressor


@pytest.mark.filterwarnings("ignore:no split was made")
@parametrize_with_checks([RBoostRegressor(), RBoostClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
