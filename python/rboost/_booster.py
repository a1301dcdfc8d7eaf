"""The `Booster`."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rboost import _core, _inspection, _model_file, _predicting
from rboost._arrays import Floats
from rboost._dataset import as_dataset
from rboost._evaluation import named_sets
from rboost._fitted import Fitted, History
from rboost._keywords import changed_parameters, spell_checked, takes_parameters
from rboost._loop import Loop
from rboost._params import NAMES, Parameters, checked, thread_count
from rboost._scalars import flag, whole
from rboost._schema import Schema
from rboost._training import start_run
from rboost._tree import Tree, Trees


class NotFittedError(ValueError, AttributeError):
    """The model was used before it was fitted."""


@takes_parameters
class Booster(Parameters):
    """Gradient-boosted trees.

    The parameters are keywords and plain attributes, which `fit` checks.
    """

    _fitted: Fitted | None = None
    # While an estimator trains this model, checkpoints need its classes too.
    _describe_owner: Callable[[], dict[str, Any]] | None = None

    @spell_checked
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        eval_set: Sequence[Any] | Mapping[str, Any] | None = None,
        base_margin: Any = None,
        qid: Any = None,
        extra: Mapping[str, Any] | None = None,
        callbacks: Iterable[Any] | None = None,
        resume: bool = False,
    ) -> Self:
        """Train the model. A fit that fails leaves it as it was; one interrupted keeps its rounds.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset
            The features, or a `Dataset` that holds the labels too. A Dask array or frame trains on
            the active client.
        y, sample_weight, base_margin, qid, extra
            As for `Dataset`.
        eval_set : list or mapping, optional
            ``(X, y)`` pairs or `Dataset` objects to measure after each round. Those in a list are
            named ``valid_0``, ``valid_1`` and so on.
        callbacks : list, optional
            Functions or objects to call around each round: see `rboost.callbacks`.
        resume : bool
            Keep the rounds that there are, and go on to `n_estimators` in all.

        Returns
        -------
        Booster
            This model.
        """
        loop, params = Loop(callbacks), checked(self)
        train = as_dataset(X, y, sample_weight, base_margin=base_margin, qid=qid, extra=extra)
        previous = self._fitted if flag("resume", resume) else None
        with ExitStack() as resources:
            run = start_run(resources, params, train, named_sets(eval_set, train), previous)
            try:
                (final,) = loop.run(
                    run,
                    lambda: [self._holding(run.snapshot())],
                    lambda: [self._holding(run.result(run.stopping.best_iteration))],
                )
            except KeyboardInterrupt:
                if run.n_rounds:
                    self._fitted = run.snapshot()
                raise
        self._fitted = final._fitted
        return self

    def predict(
        self, X: Any, *, raw: bool = False, n_rounds: int | None = None, base_margin: Any = None
    ) -> Floats:
        """Predict. Many threads may call this at once.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dataset
            A frame's columns are matched by name. A `Dataset` brings its `base_margin`. A Dask
            collection gives a lazy Dask array, here and in `apply` and the SHAP methods.
        raw : bool
            Return the scores before the link, such as log-odds.
        n_rounds : int, optional
            Use only the first rounds.
        base_margin : array of shape (n,) or (n, k), optional
            Added to the raw score.

        Returns
        -------
        ndarray of shape (n,), or (n, k) for k outputs
        """
        fitted = self._fitted or self._require_fit()
        # Plain numbers need no encoding, which for a small batch takes as long as the trees.
        is_plain = type(fitted.schema) is Schema and not fitted.schema.kinds
        if is_plain and type(X) is np.ndarray and n_rounds is None and base_margin is None:
            predictions = fitted.model.predict_brief(X, bool(raw), self.n_jobs, thread_count)
            if predictions is not None:
                return predictions
        n_rounds = fitted.model.n_rounds if n_rounds is None else whole("n_rounds", n_rounds)
        method = partial(_predicting.predict, n_rounds=n_rounds, raw=bool(raw))
        return _predicting.run(method, fitted, self.n_jobs, X, base_margin)

    def staged_predict(
        self, X: Any, *, raw: bool = False, base_margin: Any = None
    ) -> Iterator[Floats]:
        """Iterate over the predictions after each round. The arguments are those of `predict`."""
        return _predicting.stages(self._require_fit(), self.n_jobs, X, base_margin, raw=raw)

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Find each row's leaf in each tree.

        Returns
        -------
        ndarray of shape (n, trees)
            Node numbers, which index the arrays of `trees_`.
        """
        return _predicting.run(_predicting.leaves, self._require_fit(), self.n_jobs, X)

    def shap_values(self, X: Any) -> Floats:
        """Share each row's raw score among its features, by exact path-dependent SHAP.

        Returns
        -------
        ndarray of shape (n, d + 1), or (n, k, d + 1) for k outputs
            The last column is the expected value, so each row sums to the raw score.
        """
        return _predicting.run(_predicting.shap_values, self._require_fit(), self.n_jobs, X)

    def shap_interactions(self, X: Any) -> Floats:
        """Share each row's raw score among pairs of features, with main effects on the diagonal.

        Returns
        -------
        ndarray of shape (n, d + 1, d + 1), or (n, k, d + 1, d + 1) for k outputs
            Symmetric matrices, whose rows sum to `shap_values`.
        """
        return _predicting.run(_predicting.shap_interactions, self._require_fit(), self.n_jobs, X)

    def feature_importances(
        self, kind: _inspection.Importance = "gain", *, normalize: bool = False
    ) -> Floats:
        """Measure how much the trees use each feature.

        Parameters
        ----------
        kind : {"gain", "cover", "split"}
            The total gain of the feature's splits, their total cover, or their number.
        normalize : bool
            Return shares, which sum to 1 unless the model has no split.

        Returns
        -------
        ndarray of shape (d,)
        """
        return _inspection.importances(self._require_fit(), kind, normalize)

    def dump(self, tree: int | None = None) -> str:
        """Write the trees, or the one with this number, as indented text with rounded numbers."""
        return _inspection.dump(self._require_fit(), tree)

    def trees_to_dataframe(self, backend: str = "pandas") -> Any:
        """Return a row for each node, as a ``"pandas"``, ``"polars"`` or ``"pyarrow"`` frame.

        The columns are `tree`, `output`, `node`, `depth`, `parent` and the arrays of `Tree`, with
        features by name and categories as lists of text. What does not apply to a node is null.
        """
        return _inspection.table(self._require_fit(), backend)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the total gain."""
        return self.feature_importances("gain", normalize=True)

    @property
    def trees_(self) -> Sequence[Tree]:
        """The trees, round after round, and within a round by output."""
        fitted = self._require_fit()
        return Trees(fitted.model, fitted.schema)

    @property
    def base_score_(self) -> float | Floats:
        """The starting raw score: a number, or an array with one for each output."""
        scores = self._require_fit().model.base_score
        return scores[0] if len(scores) == 1 else np.array(scores)

    @property
    def n_rounds_(self) -> int:
        """The number of rounds that the model keeps."""
        return self._require_fit().model.n_rounds

    @property
    def best_iteration_(self) -> int | None:
        """The best round, counted from 0, or None without early stopping."""
        return self._require_fit().best_iteration

    @property
    def history_(self) -> History:
        """Each metric's value on each evaluation set after each round run, dropped ones too."""
        return self._require_fit().history

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return self._require_fit().schema.n_features

    @property
    def feature_names_in_(self) -> NDArray[np.object_] | None:
        """The column names, or None if the model was not fitted on a frame."""
        names = self._require_fit().schema.names
        return None if names is None else np.array(names, dtype=object)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON. If that fails, a file already at `path` stays whole."""
        owner = None if self._describe_owner is None else self._describe_owner()
        _core.write_whole(path, _model_file.dumps(self._require_fit(), self, owner))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a model that `save` wrote. No code in the file is run."""
        return cls()._read(Path(path).read_bytes())

    @classmethod
    def from_xgboost(cls, path: str | PathLike[str]) -> Self:
        """Read an XGBoost model, saved as JSON or UBJSON. XGBoost need not be installed."""
        from rboost._interop.from_xgboost import read_xgboost

        return cls()._read(read_xgboost(Path(path).read_bytes()))

    @classmethod
    def from_lightgbm(cls, path: str | PathLike[str]) -> Self:
        """Read a LightGBM text model. LightGBM need not be installed."""
        from rboost._interop.from_lightgbm import read_lightgbm

        return cls()._read(read_lightgbm(Path(path).read_bytes()))

    def to_xgboost(self, path: str | PathLike[str]) -> None:
        """Write a model that XGBoost loads: JSON if `path` ends in ``.json``, else UBJSON."""
        from rboost._interop.to_xgboost import write_xgboost

        write_xgboost(self._require_fit(), self, Path(path))

    def to_onnx(self, path: str | PathLike[str]) -> None:
        """Write an ONNX graph whose first output is the prediction. Needs the ``onnx`` extra."""
        from rboost._interop.to_onnx import write_onnx

        write_onnx(self._require_fit(), Path(path))

    def __repr__(self) -> str:
        call = f"{type(self).__name__}({changed_parameters(self)})"
        return call if self._fitted is None else f"<{call}, fitted: {self._fitted.describe()}>"

    def __getstate__(self) -> dict[str, Any]:
        # A pickle holds the versioned document and no private layout, so later versions open it.
        state = dict(vars(self))
        state.pop("_describe_owner", None)
        if (fitted := state.pop("_fitted", None)) is None:
            return state
        others = {name: value for name, value in state.items() if name not in NAMES}
        return others | {"_document": _model_file.dumps(fitted, self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_document" in state:
            self._read(vars(self).pop("_document"))

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Unlike a pickle, a copy keeps the user's functions. It shares the immutable trees.
        if self._fitted is not None:
            memo[id(self._fitted.model)] = self._fitted.model
        twin = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def _read(self, document: bytes) -> Self:
        self._fitted, parameters, _ = _model_file.loads(document)
        vars(self).update(parameters)
        return self

    def _holding(self, fitted: Fitted) -> Self:
        twin = copy.copy(self)
        twin._fitted = fitted
        return twin

    def _require_fit(self) -> Fitted:
        if self._fitted is None:
            raise NotFittedError("this Booster is not fitted yet: call fit first")
        return self._fitted
