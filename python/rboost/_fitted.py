"""The result of a fit."""

from dataclasses import dataclass
from typing import TypeAlias

from rboost import _core
from rboost._messages import counted
from rboost._schema import Schema

History: TypeAlias = dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class Fitted:
    """Everything that a fit makes. A `Booster` swaps it whole, so readers see one model."""

    model: _core.Model
    schema: Schema
    history: History
    best_iteration: int | None

    def describe(self) -> str:
        """Give the model's size, and the watched metric's value for it."""
        n_rounds, n_outputs = self.model.n_rounds, len(self.model.base_score)
        facts = [counted(n_rounds, "round"), counted(self.schema.n_features, "feature")]
        if n_outputs > 1:
            facts.append(counted(n_outputs, "output"))
        scores = [
            f"{data} {metric} {values[n_rounds - 1]:.5g}"
            for data, metrics in self.history.items()
            for metric, values in metrics.items()
            if 0 < n_rounds <= len(values)
        ]
        return ", ".join(facts + scores[-1:])
