"""The docs' code runs, and their table of parameters is true."""

import ast
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import rboost

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_page_runs(page, tmp_path, monkeypatch):
    """The Python blocks of a page run in order, in one namespace."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # Tracebacks give the page's lines.
        exec(compile(padding + block[1], str(page), "exec"), namespace)
    plt.close("all")


def test_every_parameter_is_listed_with_its_default():
    text = (ROOT / "docs" / "parameters.md").read_text("utf-8")
    reference = text.partition("\n## Reference\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| `(.*?)` \|", reference, re.MULTILINE)
    listed = [(name, ast.literal_eval(default)) for name, default in rows]
    assert sorted(listed) == sorted(vars(rboost.Booster()).items())
