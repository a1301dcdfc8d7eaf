"""The progress bar."""

import sys
import threading
import time
import warnings
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rboost._loop import State

LONG_FIT_SECONDS = 2.0
_REDRAW_SECONDS = 0.1


class Progress:
    """Shows the rounds, the watched metric and the best gain, as `verbose` asks."""

    def __init__(self, state: "State", verbose: bool | None) -> None:
        self._state = state
        self._first_round = state.n_rounds
        self._bar: Any = None
        self._due = float("inf")
        if verbose:
            self._draw()
        elif verbose is None and _is_watched():
            self._due = time.perf_counter() + LONG_FIT_SECONDS - state.elapsed

    def update(self) -> None:
        """Take note of a round. Most calls only read the clock."""
        if time.perf_counter() >= self._due:
            self._draw()

    def close(self) -> None:
        """Leave the bar at the last round."""
        if self._bar is not None:
            if sys.exception() is None:  # A notebook paints an unfilled bar red, as a failure.
                self._bar.reset(total=self._state.n_rounds)
            self._draw()
            self._bar.close()

    def _draw(self) -> None:
        state = self._state
        if self._bar is None:
            self._bar = _new_bar(self._first_round, state.n_estimators)
        facts = [
            f"{name} {metric}={value:.5g}"
            for name, metrics in state.metrics.items()
            for metric, value in metrics.items()
        ][-1:]
        if state.n_rounds:
            facts.append(f"gain={state.best_gain:.3g}")
        self._bar.n = state.n_rounds
        self._bar.start_t = time.time() - state.elapsed  # The fit may be older than its bar.
        self._bar.set_postfix_str(", ".join(facts))
        self._due = time.perf_counter() + _REDRAW_SECONDS


def _new_bar(first_round: int, total: int) -> Any:
    with warnings.catch_warnings():
        # In a notebook without ipywidgets, tqdm warns and then draws a text bar, which is fine.
        warnings.filterwarnings("ignore", "IProgress not found")
        from tqdm.auto import tqdm
    return tqdm(initial=first_round, total=total, unit="round", dynamic_ncols=True)


def _is_watched() -> bool:
    """Whether this is a terminal or a notebook, and not one of a parallel search's workers."""
    processes, ipython = sys.modules.get("multiprocessing"), sys.modules.get("IPython")
    if threading.current_thread() is not threading.main_thread():
        return False
    if processes is not None and processes.parent_process() is not None:
        return False
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
