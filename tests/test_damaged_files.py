"""Model files that were resaved, cut short or tampered with, and writes that fail."""

import json
import os
import pickle
import random

import pytest

import rboost
from damage import FORMATS, damaged, loads_and_works
from random_problems import regression
from scripts import on_linux, run_script


@pytest.fixture(params=FORMATS, scope="module")
def form(request):
    return FORMATS[request.param]


@pytest.fixture(scope="module")
def samples(form):
    return form.samples()


def test_a_damaged_file_is_refused_or_works(form, samples, tmp_path):
    chance = random.Random(0)
    assert all(loads_and_works(form, form.encode(form.decode(s)), tmp_path) for s in samples)
    files = (damaged(chance, chance.choice(samples), form) for _ in range(100))
    assert 20 < sum(loads_and_works(form, content, tmp_path) for content in files) < 90


def test_a_changed_byte_is_refused_or_works(form, samples, tmp_path):
    chance, whole = random.Random(0), samples[0]
    places = (chance.randrange(len(whole)) for _ in range(40))
    files = (whole[:at] + bytes([chance.choice(b"\0\x7f-19")]) + whole[at + 1 :] for at in places)
    assert not all([loads_and_works(form, content, tmp_path) for content in files])


def test_line_ends_and_a_byte_order_mark_change_nothing(form, samples, tmp_path):
    if form is FORMATS["xgboost-ubjson"]:
        pytest.skip("it is not text")
    path, text = tmp_path / "model", samples[0].decode()
    path.write_text(text, encoding="utf-8")
    expected = pickle.dumps(form.load(path))
    text = json.dumps(json.loads(text), indent=1) if text.startswith("{") else text
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert pickle.dumps(form.load(path)) == expected


def test_a_truncated_file_is_refused(form, samples, tmp_path):
    whole = samples[0].rstrip()
    for length in [*range(0, len(whole), 29), len(whole) - 1]:
        if b"end of trees" in whole[:length] and b"\n" in whole[length - 1 : length + 1]:
            continue  # What follows LightGBM's trees is optional, so a whole line may end it.
        (tmp_path / "model").write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"not a valid .* model"):
            form.load(tmp_path / "model")


def test_a_pickle_in_place_of_a_model_is_not_run(form, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "model").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ValueError, match=r"not a valid .* model"):
        form.load(tmp_path / "model")
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def saved(rng, tmp_path):
    X, y = regression(rng)
    model = rboost.Booster(n_estimators=2, max_depth=2, categorical_features=[2])
    model.fit(X, y + 3 * (X[:, 2] == 1), eval_set=[(X, y)]).save(tmp_path / "model.json")
    return model, X, tmp_path / "model.json"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"squared_error"', '{"name":"os.system","command":"true"}', "unknown objective"),
        ('"version":1', '"version":999', "version 999.*needs a newer rboost"),
        ('"version":1', '"version":"1"', "not a valid"),
        ('"learning_rate":0.1', '"learning_rate":-1', "learning_rate"),
        ('"levels":{"2":[', '"levels":{"2":[1e999,', "out of range"),
        (']}},"parameters"', '],"2":[]}},"parameters"', "does not fit its 0 levels"),
        ('"kinds":{"2":"category"},"levels":{"2"', '"kinds":{"0":"category"},"levels":{"0"', "fit"),
        ('"history":', '"deep":' + "[" * 10**5 + "]" * 10**5 + ',"history":', "recursion"),
    ],
    ids=lambda text: text[:20],
)
def test_a_newer_or_inconsistent_file_is_refused(old, new, message, saved):
    path = saved[2]
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        rboost.Booster.load(path)


@on_linux
@pytest.mark.parametrize("method", ["save", "to_xgboost", "to_onnx"])
def test_a_write_that_fails_midway_leaves_the_old_file(method, saved):
    path = saved[2]
    before = path.read_bytes()
    script = f"""
        import resource
        model = fit()
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        try:
            model.{method}({str(path)!r})
        except OSError as error:
            print(error.filename)
    """
    assert run_script(script) == str(path)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


@on_linux
def test_a_save_keeps_links_permissions_and_pipes(saved, tmp_path):
    model, _, path = saved
    expected = path.read_bytes()
    path.write_text("old")
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    model.save(link)
    assert link.is_symlink()
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (expected, 0o640)

    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        model.save(pipe)
        assert reader.read() == expected
