"""Every example runs, and the two that teach show what they claim."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import reference

EXAMPLES = Path(__file__).parents[1] / "examples"


def check_missing_values(variables, printed):
    gains = [float(gain) for gain in re.findall(r"best gain +(\S+)", printed)]
    assert len(gains) == 70
    assert gains[-1] < gains[0] / 20
    settings = reference.Settings(n_estimators=70, max_depth=3, learning_rate=0.05)
    start, roots, _ = reference.boost(settings, variables["X_train"], variables["y_train"])
    expected = start + 0.05 * sum(root.predict(variables["X_test"]) for root in roots)
    assert f"RMSE: {np.sqrt(np.mean((expected - variables['y_test']) ** 2)):.2f}" in printed
    assert plt.imread("missing_values.png").std() > 0


def check_stumps(variables, printed):
    errors = [np.sqrt(np.mean((stage - variables["y"]) ** 2)) for stage in variables["stages"]]
    assert len(errors) == 10
    assert np.all(np.diff(errors) < 0)
    assert variables["splits"][0] == pytest.approx(5, abs=0.5)  # A line is best cut in half.
    assert plt.imread("stumps.png").std() > 0


CHECKS = {"missing_values": check_missing_values, "stumps": check_stumps}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_example(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(path)])
    plt.switch_backend("agg")
    variables = runpy.run_path(str(path), run_name="__main__")
    plt.close("all")
    printed = capsys.readouterr().out
    assert printed or any(tmp_path.iterdir())
    if path.stem in CHECKS:
        CHECKS[path.stem](variables, printed)
