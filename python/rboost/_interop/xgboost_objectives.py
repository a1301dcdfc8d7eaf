"""XGBoost's objectives: their links, their settings, and their counterparts in rboost."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from rboost._arrays import Array, Floats
from rboost._core import LEAST_GAP
from rboost._interop.errors import UnsupportedError
from rboost._messages import unknown
from rboost.objectives import Builtin


class _Kind(NamedTuple):
    link: str
    counterpart: str
    block: str | None = None
    """The part of a file that holds its settings."""


_KINDS = {
    "reg:squarederror": _Kind("identity", "squared_error", "reg_loss_param"),
    "reg:squaredlogerror": _Kind("identity", "unlinked_squared_log_error", "reg_loss_param"),
    "reg:absoluteerror": _Kind("identity", "absolute_error"),
    "reg:pseudohubererror": _Kind("identity", "huber", "pseudo_huber_param"),
    "reg:quantileerror": _Kind("sorted", "quantile", "quantile_loss_param"),
    "reg:expectileerror": _Kind("gaps", "custom", "expectile_loss_param"),
    "reg:gamma": _Kind("log", "gamma", "reg_loss_param"),
    "count:poisson": _Kind("log", "poisson", "poisson_regression_param"),
    "reg:tweedie": _Kind("log", "tweedie", "tweedie_regression_param"),
    "binary:logistic": _Kind("logit", "logistic", "reg_loss_param"),
    "reg:logistic": _Kind("logit", "logistic", "reg_loss_param"),
    "binary:logitraw": _Kind("identity", "custom", "reg_loss_param"),
    "binary:hinge": _Kind("step", "hinge"),
    "multi:softprob": _Kind("softmax", "softmax", "softmax_multiclass_param"),
    "multi:softmax": _Kind("softmax", "softmax", "softmax_multiclass_param"),
    "rank:ndcg": _Kind("identity", "lambdarank", "lambdarank_param"),
    "rank:map": _Kind("identity", "lambdarank", "lambdarank_param"),
    "rank:pairwise": _Kind("identity", "pairwise", "lambdarank_param"),
    "survival:cox": _Kind("log", "cox"),
    "survival:aft": _Kind("log", "aft", "aft_loss_param"),
}
_UNSET = str(2**32 - 1)  # A file's number of pairs, where none was given.
# Each block's settings, with any defaults and their names in the counterpart.
_BLOCKS: dict[str | None, dict[str, tuple[Any, str | None]]] = {
    None: {},
    "reg_loss_param": {"scale_pos_weight": (1, None)},
    "pseudo_huber_param": {"huber_slope": (1.0, "delta")},
    "quantile_loss_param": {"quantile_alpha": ([0.5], "quantiles")},
    "expectile_loss_param": {"expectile_alpha": (0.5, None)},
    "poisson_regression_param": {"max_delta_step": (0.7, None)},
    "tweedie_regression_param": {"tweedie_variance_power": (1.5, "power")},
    "softmax_multiclass_param": {"num_class": (0, "n_classes")},
    "lambdarank_param": {
        "lambdarank_normalization": (None, None),
        "lambdarank_num_pair_per_sample": (None, None),
        "lambdarank_pair_method": (None, None),
        "lambdarank_score_normalization": (None, None),
        "lambdarank_unbiased": (None, None),
        "ndcg_exp_gain": (None, None),
    },
    "aft_loss_param": {
        "aft_loss_distribution": ("normal", "distribution"),
        "aft_loss_distribution_scale": (1.0, "scale"),
    },
}


def numbers(value: Any) -> Floats:
    """Read a number or a list of them, which XGBoost may hold as text."""
    if isinstance(value, str):
        value = [word for word in value.strip("[]() ").split(",") if word.strip()]
    return np.ravel(np.array(value, dtype=np.float64))


@dataclass(frozen=True)
class XGBoostObjective:
    """An objective by XGBoost's name, with the settings that belong to it."""

    name: str
    settings: dict[str, Any]

    @classmethod
    def named(cls, name: str, given: dict[str, Any]) -> Self:
        """Pick the objective's settings from XGBoost parameters."""
        name = "reg:squarederror" if name == "reg:linear" else name
        if name not in _KINDS:
            raise UnsupportedError(unknown("XGBoost objective", name, _KINDS))
        block = _BLOCKS[_KINDS[name].block]
        return cls(name, {key: given.get(key, default) for key, (default, _) in block.items()})

    @classmethod
    def from_file(cls, stored: dict[str, Any]) -> Self:
        """Read a file's objective."""
        blocks = (block for block in stored.values() if isinstance(block, dict))
        given = {k: v for block in blocks for k, v in block.items() if v != _UNSET}
        return cls.named(stored["name"], given)

    @classmethod
    def nearest(cls, objective: Any, link: str | list[str], n_outputs: int) -> Self:
        """Choose an objective that has `link`: the counterpart of rboost's own, if that has it."""
        own = Builtin._named(objective) if isinstance(objective, str) else objective
        stored = own._to_dict() if isinstance(own, Builtin) else {"name": None}
        names = [name for name in _KINDS if cls(name, {}).link(n_outputs) == link]
        if not names:
            raise UnsupportedError(f"XGBoost has no objective with the link {link!r}")
        name = next((n for n in names if _KINDS[n].counterpart == stored["name"]), names[0])
        evenly = (np.arange(n_outputs) + 0.5) / n_outputs
        given = {"quantile_alpha": evenly, "expectile_alpha": evenly, "num_class": n_outputs}
        for key, (_, own_key) in _BLOCKS[_KINDS[name].block].items():
            if own_key is not None and stored.get(own_key) is not None:
                given[key] = stored[own_key]
        return cls.named(name, given)

    def to_file(self) -> dict[str, Any]:
        """Write the objective as a file holds it."""
        block = _KINDS[self.name].block
        settings = {
            key: as_text(value) for key, value in self.settings.items() if value is not None
        }
        # XGBoost 1.7 needs the ranking block under its former name.
        blocks = [block, "lambda_rank_param"] if block == "lambdarank_param" else [block]
        return {"name": self.name} | {name: settings for name in blocks if name}

    def link(self, n_outputs: int, version: tuple[int, ...] = (3, 4)) -> str:
        """Name the rboost link that predicts as this `version` of XGBoost does."""
        link = _KINDS[self.name].link
        is_moot = link in ("sorted", "gaps") and n_outputs == 1
        return "identity" if is_moot or (link == "sorted" and version < (3, 4)) else link

    def counterpart(self, link: str | list[str], n_outputs: int) -> dict[str, Any] | str:
        """Describe the rboost objective that trains on from a model with `link`, for its file."""
        settings = self.counterpart_settings()
        quantiles = settings.get("quantiles", [])
        if link != self.link(n_outputs) or quantiles != sorted(set(quantiles)):
            return {"name": "custom"}
        return settings if len(settings) > 1 or settings["name"] == "custom" else settings["name"]

    def counterpart_settings(self) -> dict[str, Any]:
        """Return the counterpart's name, and those of its settings that a file holds."""
        kind = _KINDS[self.name]
        settings: dict[str, Any] = {"name": kind.counterpart}
        for key, (default, own_key) in _BLOCKS[kind.block].items():
            if own_key is not None:
                value = self.settings[key]
                if not isinstance(default, str):
                    # The shortest decimals undo a file's rounding to float32.
                    listed = [float(str(number)) for number in numbers(value).astype(np.float32)]
                    value = listed if isinstance(default, list) else type(default)(listed[0])
                settings[own_key] = value
        if self.name == "rank:map":
            settings["metric"] = "map"
        return settings

    def to_margin(self, base_score: Array) -> Floats:
        """Turn XGBoost's base_score, which is mostly a prediction, into raw scores."""
        link, score = _KINDS[self.name].link, base_score.astype(np.float64)
        with np.errstate(all="ignore"):
            if link == "logit":
                # Labels of one class give 0 or 1, which XGBoost moves inwards.
                inside = np.clip(score, np.float32(1e-6), np.float32(1 - 1e-6))
                score = np.where((score >= 0) & (score <= 1), np.log(inside / (1 - inside)), np.nan)
            elif link == "log":
                score = np.log(np.where(score == 0, np.finfo(np.float32).tiny, score))
            elif link == "gaps":
                gaps = np.maximum(np.diff(score) - LEAST_GAP, LEAST_GAP)
                score[1:] = gaps + np.log(-np.expm1(-gaps))
        if not np.isfinite(score).all():
            raise ValueError(f"base_score {base_score} is out of range for {self.name}")
        return score

    def to_base_score(self, margin: Floats) -> Floats:
        """Undo `to_margin`."""
        link, score = _KINDS[self.name].link, margin.copy()
        if link == "gaps":
            score[1:] = LEAST_GAP + np.logaddexp(0, score[1:])
            return np.cumsum(score)
        if link == "logit":
            return np.exp(-np.logaddexp(0, -score))
        return np.exp(score) if link == "log" else score


def as_text(value: Any) -> str:
    """Write a setting as XGBoost's files hold it."""
    if isinstance(value, str):
        return value
    words = [f"{number:.9g}" for number in numbers(value)]
    return words[0] if len(words) == 1 else f"[{','.join(words)}]"
