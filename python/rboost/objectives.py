"""The built-in objectives.

`Booster` takes each by name, such as ``"softmax"``, or as an object with settings, such as
``Softmax(n_classes=5)``.
"""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from rboost._messages import unknown

__all__ = ["Logistic", "Softmax", "SquaredError"]


@dataclass(frozen=True)
class Builtin:
    """An objective that the engine computes."""

    name: ClassVar[str]
    metric: ClassVar[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the name and settings, as the engine and model files hold them."""
        return {"name": self.name, **asdict(self)}

    @staticmethod
    def named(name: str, **settings: Any) -> "Builtin":
        """Make the objective that has this name."""
        classes = {cls.name: cls for cls in Builtin.__subclasses__()}
        if name not in classes:
            raise ValueError(unknown("objective", name, classes))
        return classes[name](**settings)


@dataclass(frozen=True)
class SquaredError(Builtin):
    """Half the squared error, which predicts the mean of each label column."""

    name = "squared_error"
    metric = "rmse"


@dataclass(frozen=True)
class Logistic(Builtin):
    """Log loss on labels from 0 to 1, which predicts a probability for each label column."""

    name = "logistic"
    metric = "logloss"


@dataclass(frozen=True)
class Softmax(Builtin):
    """Log loss on class numbers from 0, which predicts a probability for each class.

    Parameters
    ----------
    n_classes : int, optional
        By default, one more than the largest training label.
    """

    name = "softmax"
    metric = "mlogloss"
    n_classes: int | None = None
