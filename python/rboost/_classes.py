"""A classifier's labels, and their translation to and from a `Booster`'s numbers."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rboost._arrays import Array, Floats, as_array, is_missing
from rboost._custom import Objective
from rboost._dataset import Dataset
from rboost._learner import read_objective
from rboost._limits import check_size
from rboost._rows import require_labels
from rboost._scikit import check_classification_targets, column_or_1d
from rboost.objectives import Builtin, Softmax


@dataclass(frozen=True, eq=False)
class Classes:
    """The sorted labels, or the column numbers of a 0/1 matrix of many labels."""

    values: Array
    indicator_dtype: np.dtype[Any] | None = None

    @staticmethod
    def read(y: Any) -> Array:
        """Turn `y` into an array of shape (n,), or (n, k) for many labels."""
        require_labels(y)
        labels = as_array(y, "y")
        check_size(labels.shape)
        if labels.ndim != 2 or labels.shape[1] < 2:
            return np.asarray(column_or_1d(labels, warn=True) if labels.ndim != 1 else labels)
        if not np.isin(labels, (0, 1)).all():
            raise ValueError(
                "a y of several columns must hold only 0 and 1, a column for each label"
            )
        return labels

    @classmethod
    def of_dataset(cls, data: Dataset) -> Self:
        """Find the classes among labels that may be in many parts."""

        def examples(y: Array, _: object) -> Array:
            labels = cls.read(y)
            return labels[:1] if labels.ndim == 2 else _distinct(labels)[0]

        return cls.of(np.concatenate(data._label_summaries(examples)))

    @classmethod
    def of(cls, labels: Array) -> Self:
        """Find the classes among the training labels."""
        if labels.ndim == 2:
            return cls(np.arange(labels.shape[1]), labels.dtype)
        values = _distinct(labels)[0]
        if values.dtype == object and len(values) and isinstance(values[0], int | float):
            values = np.array(values.tolist())  # scikit-learn's metrics refuse numbers as objects.
        if values.dtype.kind in "fc":
            if not np.isfinite(values).all():
                raise ValueError("y contains infinity, which is no class")
            check_classification_targets(values)  # Refuses a regression's labels.
        return cls(values)

    @property
    def is_multilabel(self) -> bool:
        """Whether a row may have many labels."""
        return self.indicator_dtype is not None

    def encode(self, labels: Array) -> Array:
        """Replace each label by its position."""
        shape = (len(self.values),) if self.is_multilabel else ()
        if labels.shape[1:] != shape:
            raise ValueError(f"y has the shape {labels.shape}, unlike the training labels")
        if self.is_multilabel:
            return labels
        found, inverse = _distinct(labels)
        positions = {value: position for position, value in enumerate(self.values.tolist())}
        if unseen := [label for label in found.tolist() if label not in positions]:
            raise ValueError(f"y has labels that are not among the training classes: {unseen[:10]}")
        return np.array([positions[label] for label in found.tolist()], np.int64)[inverse]

    def encoded(self, data: Dataset) -> Dataset:
        """Replace each of a dataset's labels by its position."""
        return data._relabelled(lambda y, weights: (self.encode(self.read(y)), weights))

    def objective(self, given: Any, data: Dataset) -> Any:
        """Return the objective for these classes, with their number of outputs and their link."""
        n_classes = len(self.values)
        needs_softmax = n_classes > 2 and not self.is_multilabel
        if given is None:
            given = "softmax" if needs_softmax else "logistic"
        objective = read_objective(given, data)
        if isinstance(objective, Objective):
            return self._complete(objective, needs_softmax)
        if isinstance(objective, Softmax) and not self.is_multilabel:
            if objective.n_classes not in (None, n_classes):
                raise ValueError(f"n_classes is {objective.n_classes}, but y has {n_classes}")
            return replace(objective, n_classes=max(n_classes, 2))
        if needs_softmax or objective.name not in ("logistic", "hinge"):
            kind = "labels" if self.is_multilabel else "classes"
            raise ValueError(
                f"the objective {objective.name!r} cannot classify {n_classes} {kind}; "
                "leave objective=None"
            )
        return given

    def _complete(self, objective: Objective, needs_softmax: bool) -> Builtin | Objective:
        is_softmax = needs_softmax or (objective.n_outputs > 1 and not self.is_multilabel)
        link = "softmax" if is_softmax else "logit"
        n_outputs = len(self.values) if is_softmax or self.is_multilabel else 1
        if objective.link not in ("identity", link) or objective.n_outputs not in (1, n_outputs):
            raise ValueError(
                f"these classes need an Objective with link={link!r} and n_outputs={n_outputs}, "
                f"got link={objective.link!r} and n_outputs={objective.n_outputs}"
            )
        return replace(objective, link=link, n_outputs=n_outputs)

    def margins(self, raw: Floats) -> Floats:
        """Give two classes one score, as scikit-learn expects, even from softmax."""
        is_pair = raw.shape[1:] == (2,) and not self.is_multilabel
        return raw[:, 1] - raw[:, 0] if is_pair else raw

    def decide(self, raw: Floats) -> Array:
        """Choose labels from raw scores."""
        if self.is_multilabel:
            return (raw > 0).astype(self.indicator_dtype)
        positions = raw.argmax(axis=1) if raw.ndim == 2 else (raw > 0).astype(np.intp)
        return self.values.take(positions, mode="clip")  # There may be just one class.

    def probabilities(self, predictions: Floats) -> Floats:
        """Give each class a column."""
        if len(self.values) == 1:
            return np.ones((len(predictions), 1))
        if predictions.ndim == 2:
            return predictions
        return np.column_stack([1 - predictions, predictions])


def _distinct(labels: Array) -> tuple[Array, Array]:
    """Return the sorted labels, and each row's position among them."""
    if labels.dtype == object:  # Hashing each row is far quicker than sorting objects.
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(label, len(seen)) for label in labels.tolist()], np.intp)
        found = np.fromiter(seen, object, len(seen))
    else:
        found, codes = np.unique(labels, return_inverse=True)
    for code, label in enumerate(found.tolist()):
        if is_missing(label):
            raise ValueError(
                f"y contains NaN or a missing label, in row {(codes == code).argmax()}"
            )
    try:
        values, positions = np.unique(found, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"y mixes kinds of labels: {error}") from None
    return values, positions[codes]
