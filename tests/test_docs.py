"""The docs' code runs, their links lead somewhere, and they show the whole public interface."""

import ast
import dataclasses
import pkgutil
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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def code_in_the_docs():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    return "\n".join(re.findall(r"```.*?```|`.*?`", text, re.DOTALL))


def test_every_name_in_the_docs_exists():
    for name in set(re.findall(r"\brboost(?:\.[A-Za-z]\w*)+", code_in_the_docs())):
        pkgutil.resolve_name(name)


MODULES = ["", ".callbacks", ".objectives", ".plot", ".sklearn", ".xgboost", ".xgboost.callback"]


@pytest.mark.parametrize("module", [f"rboost{name}" for name in MODULES])
def test_every_public_name_is_in_the_docs(module):
    shown = set(re.findall(r"\w+", code_in_the_docs()))
    assert set(pkgutil.resolve_name(module).__all__) - shown == set()


@pytest.mark.parametrize(
    "name",
    [
        *(name for name in rboost.__all__ if name[0].isupper()),
        *rboost.sklearn.__all__,
        *(f"objectives.{name}" for name in rboost.objectives.__all__),
        "callbacks.State",
    ],
)
def test_every_public_member_is_in_the_docs(name):
    cls = pkgutil.resolve_name(f"rboost.{name}")
    members = {key for base in cls.__mro__ if "rboost" in base.__module__ for key in vars(base)}
    if dataclasses.is_dataclass(cls):
        members |= {field.name for field in dataclasses.fields(cls)}
    # scikit-learn adds the set_*_request methods.
    public = {member for member in members if not re.match(r"_|set_\w+_request", member)}
    assert public - set(re.findall(r"\w+", code_in_the_docs())) == set()
