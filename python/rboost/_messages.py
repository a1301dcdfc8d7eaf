"""Wording that several errors and warnings share."""

import difflib
import importlib
import inspect
import os
import warnings
from collections.abc import Iterable
from types import ModuleType


def unknown(what: str, given: object, known: Iterable[str]) -> str:
    """Say that `given` is not a known name, and suggest the nearest one or list them."""
    names = list(known)
    if nearest := difflib.get_close_matches(str(given), names, n=1):
        return f"unknown {what} {given!r}; did you mean {nearest[0]!r}?"
    listed = ", ".join(map(repr, names[:40])) + (", ..." if len(names) > 40 else "")
    return f"unknown {what} {given!r}; choose from {listed}"


def counted(count: int, noun: str) -> str:
    """Write ``1 round`` or ``2 rounds``."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f'this needs {module}: pip install "rboost[{extra}]"') from error


def warn(message: str) -> None:
    """Warn at the line of the user's code that called into rboost."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
