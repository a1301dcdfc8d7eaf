import numpy as np
import pytest


@pytest.fixture(params=["exact", "approx", "hist"])
def tree_method(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
