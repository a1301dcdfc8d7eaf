"""Wording that several errors and warnings share."""

import difflib
import importlib
import inspect
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

# Other libraries' words, for which the nearest spelling would be no help or the wrong one.
_SYNONYMS = {
    "absolute_error": ("mae",),
    "auc": ("roc_auc",),
    "colsample_bytree": ("feature_fraction",),
    "early_stopping_rounds": ("n_iter_no_change",),
    "error": ("accuracy", "binary_error"),
    "folds": ("cv",),
    "gamma": ("min_gain_to_split", "min_split_loss"),
    "learning_rate": ("eta",),
    "logistic": ("binary",),
    "logloss": ("binary_logloss",),
    "mae": ("l1", "mean_absolute_error"),
    "min_child_weight": ("min_data_in_leaf", "min_samples_leaf"),
    "n_estimators": ("iterations", "max_iter", "num_boost_round", "num_iterations"),
    "n_jobs": ("nthread", "num_threads"),
    "objective": ("loss",),
    "qid": ("group",),
    "random_state": ("seed",),
    "reg_alpha": ("alpha", "lambda_l1"),
    "reg_lambda": ("l2_regularization",),
    "rmse": ("l2", "mean_squared_error", "mse"),
    "softmax": ("multi:softprob", "multiclass"),
    "squared_error": ("mse", "regression"),
    "subsample": ("bagging_fraction",),
}


_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


def unknown(what: str, given: object, known: Iterable[str]) -> str:
    """Say that `given` is not a known name, and suggest the nearest one or list them."""
    names, text = list(known), str(given)
    alike = [
        name for name in names if name.lower() == text.lower() or text in _SYNONYMS.get(name, ())
    ]
    if nearest := alike or difflib.get_close_matches(text, names, n=1):
        return f"unknown {what} {given!r}; did you mean {nearest[0]!r}?"
    listed = ", ".join(map(repr, names[:40])) + (", ..." if len(names) > 40 else "")
    return f"unknown {what} {given!r}; choose from {listed}"


@contextmanager
def blaming(name: str | int, what: str = "the evaluation set") -> Iterator[None]:
    """Name some data in the errors that it causes. A user's code must run outside this."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"in {what} {name!r}: {error}") from None


def counted(count: int, noun: str) -> str:
    """Write ``1 round`` or ``2 rounds``."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f'this needs {module}: pip install "rboost[{extra}]"') from error


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """List this thread's warnings, for another process to raise."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def warn(message: str) -> None:
    """Warn at the line of the user's code that called into rboost."""
    if (messages := _collected.get()) is not None:
        messages.append(message)
        return
    package = os.path.dirname(__file__) + os.sep
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
