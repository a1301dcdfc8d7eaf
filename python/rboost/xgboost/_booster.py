"""XGBoost's `Booster`."""

import copy
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

import rboost
from rboost import _core, _model_file
from rboost._arrays import Array, Floats, as_rows, packed
from rboost._interop import from_xgboost, to_xgboost
from rboost._interop.errors import UnsupportedError
from rboost._interop.forest import Forest
from rboost._interop.schema import ForeignSchema
from rboost.xgboost._learner import Learner, linked
from rboost.xgboost._matrix import DMatrix, checked_names
from rboost.xgboost._params import merged, thread_limit
from rboost.xgboost._reports import Reports
from rboost.xgboost._task import Task

Function = Callable[[Array, DMatrix], Any]


class Booster(Reports):
    """A model with XGBoost's methods. `train` returns one.

    Parameters
    ----------
    params : mapping or list of pairs, optional
        XGBoost's parameters.
    cache : list of DMatrix, optional
        Its first entry describes the features, so that the model predicts before any round.
    model_file : path, bytes or Booster, optional
        A model to load.
    """

    def __init__(
        self,
        params: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None,
        cache: Sequence[DMatrix] | None = None,
        model_file: "str | PathLike[str] | bytes | bytearray | Booster | None" = None,
    ) -> None:
        self._params: dict[str, Any] = {}
        self._attributes: dict[str, str] = {}
        self._learner: Learner | None = None
        self._is_started = False  # Whether the base score is settled.
        self.feature_types: Sequence[str] | None = None
        if isinstance(model_file, Booster):
            vars(self).update(vars(model_file.copy()))
        elif model_file is not None:
            self.load_model(model_file)
        self.set_param(params or {})
        if cache and self._learner is None:
            self._learner = Learner.starting(Task(self._params), cache[0], is_custom=True)

    def set_param(self, params: Any, value: Any = None) -> None:
        """Set one parameter by name, or several from a mapping or pairs."""
        self._params = merged(self._params, {params: value} if isinstance(params, str) else params)

    def update(self, dtrain: DMatrix, iteration: int, fobj: Function | None = None) -> None:
        """Add a round. ``fobj(raw, dtrain)`` returns gradients and hessians, weighted."""
        learner = self._begin(dtrain, is_custom=fobj is not None)
        if fobj is None:
            learner.grow(dtrain, self._params, None)
        else:
            raw = _rows(learner.scores(dtrain, thread_limit(self._params)))
            self.boost(dtrain, iteration, *fobj(raw, dtrain))

    def boost(self, dtrain: DMatrix, iteration: int, grad: Any, hess: Any) -> None:
        """Add a round on these gradients and hessians."""
        learner = self._begin(dtrain, is_custom=True)
        shape = (dtrain.num_row(), len(learner.model.base_score))
        pair = [np.asarray(values) for values in (grad, hess)]
        for values in pair:
            if values.size != np.prod(shape) or values.shape[1:] not in ((), (1,), shape[1:]):
                raise ValueError(f"grad and hess must have the shape {shape}, got {values.shape}")
        pair = [packed(values.reshape(shape).T) for values in pair]
        learner.grow(dtrain, self._params, pair)

    def eval_set(
        self,
        evals: Sequence[tuple[DMatrix, str]],
        iteration: int = 0,
        feval: Function | None = None,
        output_margin: bool = True,
    ) -> str:
        """Measure each (data, name) pair, and return one line of text."""
        values = self._evaluate(evals, feval, output_margin)
        return "\t".join([f"[{iteration}]", *(f"{d}-{m}:{v}" for (d, m), v in values.items())])

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        """Measure one `DMatrix`."""
        return self.eval_set([(data, name)], iteration)

    def predict(
        self,
        data: DMatrix,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: tuple[int, int] = (0, 0),
        strict_shape: bool = False,
    ) -> Array:
        """Predict in float32, from every round unless `iteration_range` says otherwise.

        The flags ask instead for raw scores, leaves, SHAP values or their interactions.
        """
        if approx_contribs:
            raise UnsupportedError("rboost.xgboost does not support approx_contribs")
        self._check(data, names=validate_features)
        learner, model = self._require_fit(), self._rounds(*iteration_range)
        (table, margin), n_jobs = learner.inputs(data), thread_limit(self._params)
        n_rows, n_outputs = data.num_row(), len(model.base_score)
        if pred_leaf:
            leaves = model.leaves(table, n_jobs).astype(np.float32)
            if strict_shape:
                return leaves.reshape(n_rows, model.n_rounds, n_outputs, -1)
            return leaves[:, 0] if model.n_trees == 1 else leaves
        if pred_contribs or pred_interactions:
            explain = model.shap_interactions if pred_interactions else model.shap_values
            shares = explain(table, margin, n_jobs).astype(np.float32)
            return shares[:, None] if strict_shape and n_outputs == 1 else shares
        scores = model.predict(table, model.n_rounds, margin, True, n_jobs)
        result = _rows(scores) if output_margin else self._transformed(scores)
        return result[:, None] if strict_shape and result.ndim == 1 else result

    def inplace_predict(
        self,
        data: Any,
        iteration_range: tuple[int, int] = (0, 0),
        predict_type: str = "value",
        missing: float = np.nan,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
    ) -> Array:
        """Predict from an array, a sparse matrix or a frame: values, or with ``"margin"``, raw."""
        if predict_type not in ("value", "margin"):
            raise ValueError(f"predict_type must be 'value' or 'margin', got {predict_type!r}")
        matrix = DMatrix._view(data, missing, base_margin)
        return self.predict(
            matrix,
            output_margin=predict_type == "margin",
            validate_features=validate_features and matrix.feature_names is not None,
            iteration_range=iteration_range,
            strict_shape=strict_shape,
        )

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """Return the bytes of an XGBoost model file, as ``"ubj"`` or ``"json"``."""
        if raw_format not in ("ubj", "json"):
            raise UnsupportedError(f"rboost.xgboost does not support the format {raw_format!r}")
        return bytearray(to_xgboost.serialise(self._document(), as_json=raw_format == "json"))

    def save_model(self, fname: str | PathLike[str]) -> None:
        """Write a file that XGBoost loads too: JSON if it ends in ``.json``, else UBJSON."""
        form = "json" if Path(fname).suffix.lower() == ".json" else "ubj"
        _core.write_whole(Path(fname).expanduser(), bytes(self.save_raw(form)))

    def load_model(self, fname: str | PathLike[str] | bytes | bytearray) -> None:
        """Read an XGBoost model from a file or its bytes, with every round."""
        if not isinstance(fname, bytes | bytearray):
            fname = Path(fname).expanduser().read_bytes()
        stored = from_xgboost.parse(bytes(fname))
        self._learner, self._is_started = Learner(stored.forest.to_model(), stored.schema), True
        self._attributes, self.feature_types = stored.attributes, stored.feature_types or None
        settings = {"objective": stored.objective.name, **stored.objective.settings}
        self._params = merged(self._params, settings, from_file=True)

    def to_rboost(self) -> "rboost.Booster":
        """Return the model as `rboost.Booster.from_xgboost` would read it, but with every round."""
        twin = self.copy()
        twin.set_attr(best_iteration=None)
        return rboost.Booster()._read(from_xgboost.read_xgboost(bytes(twin.save_raw())))

    def attr(self, key: str) -> str | None:
        """Return a stored attribute."""
        return self._attributes.get(key)

    def attributes(self) -> dict[str, str]:
        """Return the stored attributes."""
        return dict(self._attributes)

    def set_attr(self, **attributes: Any) -> None:
        """Store attributes as text, or remove those that are None."""
        updated = self._attributes | attributes
        self._attributes = {key: str(value) for key, value in updated.items() if value is not None}

    @property
    def best_iteration(self) -> int:
        """The best round under early stopping, counted from 0."""
        return int(self._stopping_result("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        """The watched metric in the best round."""
        return float(self._stopping_result("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    @property
    def feature_names(self) -> Sequence[str] | None:
        """The features' names."""
        return None if self._learner is None else self._learner.schema.names

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        learner = self._require_fit()
        learner.schema = replace(learner.schema, names=checked_names(names, self.num_features()))

    def num_boosted_rounds(self) -> int:
        """Count the rounds."""
        return 0 if self._learner is None else self._learner.model.n_rounds

    def num_features(self) -> int:
        """Count the features."""
        return self._require_fit().schema.n_features

    def reset(self) -> Self:
        """Let go of the training data."""
        if self._learner is not None:
            self._learner.release()
        return self

    def copy(self) -> Self:
        """Return an independent model."""
        return copy.copy(self)

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        if self._learner is not None:
            twin._learner = Learner(self._learner.model, self._learner.schema)
        return twin

    def __getitem__(self, rounds: int | slice) -> Self:
        n_rounds, forest = self.num_boosted_rounds(), Forest.of(self._require_fit().model)
        if isinstance(rounds, slice) and (rounds.stop or 0) > n_rounds:
            raise IndexError(
                f"the model has {n_rounds} rounds, but the slice ends at {rounds.stop}"
            )
        kept = forest.rounds[rounds] if isinstance(rounds, slice) else [forest.rounds[rounds]]
        part = self.copy()
        part._require_fit().model = forest._replace(rounds=kept).to_model()
        part.set_attr(best_iteration=None, best_score=None)
        return part

    def __iter__(self) -> Iterator[Self]:
        return (self[round_] for round_ in range(self.num_boosted_rounds()))

    def __getstate__(self) -> dict[str, Any]:
        # The versioned document and no private class, so that later versions open the pickle.
        state = dict(vars(self))
        if (learner := state["_learner"]) is not None:
            metadata = json.dumps({"features": learner.schema.to_dict()})
            state["_learner"] = learner.model.to_json(metadata, thread_limit(self._params))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state["_learner"] is not None:
            fitted = _model_file.loads(state["_learner"]).fitted
            self._learner = Learner(fitted.model, cast(ForeignSchema, fitted.schema))

    def _require_fit(self) -> Learner:
        if self._learner is None:
            raise ValueError("this Booster has no model yet: train it, or call load_model")
        return self._learner

    def _begin(self, dtrain: DMatrix, *, is_custom: bool) -> Learner:
        if not self._is_started and isinstance(dtrain, DMatrix):
            self._learner = Learner.starting(Task(self._params), dtrain, is_custom=is_custom)
            self.feature_types, self._is_started = dtrain.feature_types, True
        self._check(dtrain)
        return self._require_fit()

    def _check(self, data: DMatrix, *, names: bool = True) -> None:
        if not isinstance(data, DMatrix):
            raise TypeError(f"expected a DMatrix, got {type(data).__name__}")
        if names and self.feature_names not in (None, data.feature_names):
            raise ValueError(f"feature_names mismatch: {self.feature_names} {data.feature_names}")

    def _rounds(self, first: int, end: int) -> _core.Model:
        model = self._require_fit().model
        if not 0 <= first <= (end or model.n_rounds) <= model.n_rounds:
            raise ValueError(
                f"iteration_range {(first, end)} is not within {model.n_rounds} rounds"
            )
        if first:
            return self[first : end or None]._require_fit().model
        return model.truncated(end) if 0 < end < model.n_rounds else model

    def _transformed(self, scores: Floats) -> Array:
        task = Task(self._params)
        if task.name == "multi:softmax":
            return np.asarray(scores.argmax(axis=0), np.float32)
        return _rows(linked(scores, task.objective, thread_limit(self._params)))

    def _evaluate(
        self, evals: Sequence[tuple[DMatrix, str]], feval: Function | None, is_raw: bool
    ) -> dict[tuple[str, str], float]:
        learner, task, n_jobs = self._require_fit(), Task(self._params), thread_limit(self._params)
        built_in: dict[tuple[str, str], float] = {}
        custom: dict[tuple[str, str], float] = {}
        for data, name in evals:
            self._check(data)
            scores = learner.scores(data, n_jobs)
            measured = learner.measure(data, task, scores, n_jobs)
            built_in |= {(name, metric): float(value) for metric, value in measured.items()}
            if feval is not None:
                returned = feval(_rows(scores) if is_raw else self._transformed(scores), data)
                pairs = returned if isinstance(returned, list) else [returned]
                custom |= {(name, metric): float(value) for metric, value in pairs}
        return built_in | custom

    def _document(self) -> dict[str, Any]:
        learner, objective = self._require_fit(), Task(self._params).objective
        forest = Forest.of(learner.model)
        document = to_xgboost.to_document(
            forest, learner.schema, objective, self._attributes, set()
        )
        document["learner"]["feature_types"] = list(self.feature_types or ())
        return document

    def _stopping_result(self, name: str) -> str:
        if name not in self._attributes:
            raise AttributeError(f"{name} is defined only when early stopping is used")
        return self._attributes[name]


def _rows(scores: Floats) -> Array:
    return np.array(as_rows(scores), np.float32, order="C")
