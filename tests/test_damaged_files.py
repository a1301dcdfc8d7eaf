"""Model files of each kind: resaved by other tools, cut short, inconsistent, or built to be costly."""

import random

import pytest

from damage import FORMATS, damaged, loads_and_works


@pytest.fixture(params=FORMATS, scope="module")
def form(request):
    return FORMATS[request.param]


@pytest.fixture(scope="module")
def samples(form):
    return form.samples()


def test_a_damaged_file_is_refused_or_works(form, samples, tmp_path):
    chance = random.Random(0)
    assert all(loads_and_works(form, form.encode(form.decode(s)), tmp_path) for s in samples)
    files = (damaged(chance, chance.choice(samples), form) for _ in range(250))
    assert 50 < sum(loads_and_works(form, content, tmp_path) for content in files) < 220
