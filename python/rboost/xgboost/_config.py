"""XGBoost's global settings, which are the defaults of the parameters with their names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rboost._messages import unknown

_settings: dict[str, Any] = {"verbosity": 1, "use_rmm": False, "nthread": 0}


def get_config() -> dict[str, Any]:
    """Return the global settings."""
    return dict(_settings)


def set_config(**settings: Any) -> None:
    """Change global settings. ``verbosity=0`` silences the warning about unused parameters."""
    for name in settings.keys() - _settings.keys():
        raise ValueError(unknown("setting", name, _settings))
    _settings.update(settings)


@contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    """Change global settings within a ``with`` block."""
    before = get_config()
    set_config(**settings)
    try:
        yield
    finally:
        set_config(**before)
