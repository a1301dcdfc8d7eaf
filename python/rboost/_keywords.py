"""What the classes that take the shared parameters have in common: docs, repr and spelling."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from rboost._messages import unknown
from rboost._params import NAMES, Parameters

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Model = TypeVar("_Model", bound=Parameters)
_SECTION = "Parameters\n----------\n"


def spell_checked(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Make a misspelt keyword an error that names the nearest."""
    known = inspect.signature(function).parameters

    @functools.wraps(function)
    def checking(*args: _P.args, **keywords: _P.kwargs) -> _R:
        for name in keywords:
            if name not in known and name in NAMES:
                raise TypeError(
                    f"{name} is a parameter of the model, not of {function.__name__}: "
                    "give it where the model is made"
                )
            if name not in known:
                raise TypeError(unknown("parameter", name, (k for k in known if k != "self")))
        return function(*args, **keywords)

    return checking


def takes_parameters(cls: type[_Model]) -> type[_Model]:
    """Document the shared parameters in `cls`, and refuse misspelt keywords and attributes."""
    names = [field.name for field in dataclasses.fields(cls)]

    def set_attribute(self: Any, name: str, value: Any) -> None:
        # Else a misspelt parameter would be ignored. Subclasses may have attributes of their own.
        is_known = name in names or "_" in (name[:1], name[-1:]) or hasattr(cls, name)
        if type(self) is cls and not is_known:
            raise AttributeError(unknown("parameter", name, names))
        object.__setattr__(self, name, value)

    def explain_absence(self: Any, name: str) -> Any:
        if name.startswith("_") or hasattr(type(self), name):
            return object.__getattribute__(self, name)  # Raises a property's own error.
        if hasattr(vars(self).get("booster_"), name):
            raise AttributeError(f"{type(self).__name__} has no {name!r}: use .booster_.{name}")
        public = (known for known in object.__dir__(self) if not known.startswith("_"))
        raise AttributeError(f"{type(self).__name__} has an {unknown('attribute', name, public)}")

    members = {
        "__init__": spell_checked(cls.__init__),
        "__setattr__": set_attribute,
        "__getattr__": explain_absence,
        "__doc__": _with_shared_parameters(inspect.cleandoc(cls.__doc__ or "")),
    }
    for name, member in members.items():
        setattr(cls, name, member)
    return cls


def changed_parameters(model: Parameters) -> str:
    """Write the keywords that differ from their defaults, as in a call."""
    shown = ((field, getattr(model, field.name)) for field in dataclasses.fields(model))
    return ", ".join(
        f"{field.name}={getattr(value, '__name__', None) or repr(value)}"
        for field, value in shown
        if repr(value) != repr(field.default)
    )


def _with_shared_parameters(doc: str) -> str:
    """Add the shared parameters after the class's own."""
    summary, _, sections = doc.partition(_SECTION)
    own, _, later_sections = sections.partition("\n\n")
    shared = inspect.cleandoc(Parameters.__doc__ or "").partition(_SECTION)[2]
    if own.startswith("objective"):
        shared = shared[shared.find("n_estimators") :]
    entries = f"{own}\n{shared}".strip()
    return f"{summary.strip()}\n\n{_SECTION}{entries}\n\n{later_sections}".strip()
