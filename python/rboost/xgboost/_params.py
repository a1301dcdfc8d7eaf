"""From XGBoost's parameters to rboost's."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rboost._interop.errors import UnsupportedError
from rboost._interop.xgboost_objectives import numbers
from rboost._messages import warn
from rboost._params import Parameters, checked
from rboost.xgboost._config import get_config

_ALIASES = {
    "eta": "learning_rate",
    "min_split_loss": "gamma",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "seed": "random_state",
    "nthread": "n_jobs",
}
# Those that mean the same in rboost, with XGBoost's defaults.
_SHARED: dict[str, Any] = {
    "learning_rate": 0.3,
    "max_bin": 256,
    "reg_lambda": 1.0,
    "reg_alpha": 0.0,
    "min_child_weight": 1.0,
    "subsample": 1.0,
    "colsample_bytree": 1.0,
    "colsample_bylevel": 1.0,
    "colsample_bynode": 1.0,
    "grow_policy": "depthwise",
}
_TRANSLATED = (
    *("max_depth", "max_leaves", "gamma", "max_delta_step", "tree_method", "random_state"),
    *("n_jobs", "monotone_constraints", "interaction_constraints"),
    *("objective", "base_score", "boost_from_average", "num_class", "num_target"),
    *("eval_metric", "disable_default_eval_metric", "scale_pos_weight", "huber_slope"),
    *("quantile_alpha", "expectile_alpha", "tweedie_variance_power", "ndcg_exp_gain"),
    *("aft_loss_distribution", "aft_loss_distribution_scale"),
    *("lambdarank_num_pair_per_sample", "lambdarank_normalization"),
    "lambdarank_score_normalization",
)
# Those that change what XGBoost computes, with the only values that rboost follows.
_FIXED: dict[str, tuple[Any, ...]] = {
    "booster": ("gbtree",),
    "device": ("cpu",),
    "gpu_id": (-1,),
    "predictor": ("auto", "cpu_predictor"),
    "num_parallel_tree": (1,),
    "multi_strategy": ("one_output_per_tree",),
    "sampling_method": ("uniform",),
    "process_type": ("default",),
    "updater": (),
    "default_direction": ("learn",),
    "rate_drop": (0,),
    "one_drop": (0,),
    "max_cat_to_onehot": (4,),
    "max_cat_threshold": (64,),
    "lambdarank_pair_method": ("topk",),
    "lambdarank_unbiased": (0,),
}
# Those that change nothing, or only matter beside a value that is refused.
_INERT = (
    *("verbosity", "silent", "validate_parameters", "use_rmm", "use_label_encoder"),
    *("seed_per_iteration", "max_cached_hist_node", "refresh_leaf", "lambdarank_bias_norm"),
    *("sample_type", "normalize_type", "skip_drop"),
)


def merged(
    params: dict[str, Any], given: Mapping[str, Any] | Iterable[Any], *, from_file: bool = False
) -> dict[str, Any]:
    """Add a mapping or pairs to `params`, under one name each. Metrics accumulate.

    A file's model predicts whatever its settings, so only `translated` refuses those.
    """
    result, unused = dict(params), []
    pairs: Iterable[Any] = given.items() if isinstance(given, Mapping) else given
    # Of two names for one parameter, XGBoost follows the later in the alphabet.
    for key, value in sorted(pairs, key=lambda pair: str(pair[0])):
        name = _ALIASES.get(key, key)
        if value is None:
            continue
        if name == "eval_metric":
            added = [value] if isinstance(value, str) or callable(value) else list(value)
            if not all(isinstance(metric, str) for metric in added):
                raise TypeError("eval_metric takes names here; pass a function as custom_metric=")
            value = list(dict.fromkeys([*result.get(name, ()), *added]))
        elif isinstance(value, str):
            value = _parsed(value)
        elif isinstance(value, np.generic | np.ndarray):  # As a search's grid gives them.
            value = value.tolist()
        if not from_file:
            _refuse_unsupported({name: value})
        if name in (*_SHARED, *_TRANSLATED, *_FIXED, *_INERT):
            result[name] = value
        else:
            unused.append(key)
    if unused and result.get("verbosity", get_config()["verbosity"]):
        warn(f"the parameters {unused} are not used, as in XGBoost")
    return result


def thread_limit(params: dict[str, Any]) -> int | None:
    """Read ``nthread``, where 0 or less is every core."""
    return max(int(params.get("n_jobs", get_config()["nthread"])), 0) or None


def learning_rate(params: dict[str, Any]) -> float:
    """Read ``eta``, which may change between rounds."""
    return float(params.get("learning_rate", _SHARED["learning_rate"]))


def translated(params: dict[str, Any], max_delta_step: float) -> Parameters:
    """Return rboost's parameters for the trees that XGBoost would grow."""
    _refuse_unsupported(params)
    method = params.get("tree_method", "auto")
    if method == "gpu_hist":
        raise UnsupportedError(
            "rboost.xgboost does not support a GPU, as tree_method='gpu_hist' asks"
        )
    seed = params.get("random_state", 0)
    if isinstance(seed, np.random.RandomState | np.random.Generator):
        seed = int.from_bytes(seed.bytes(4))
    own = Parameters(
        **{name: params.get(name, default) for name, default in _SHARED.items()},
        tree_method="hist" if method == "auto" else method,
        max_depth=params.get("max_depth", 6) or None,
        max_leaves=params.get("max_leaves") or None,
        gamma=params.get("gamma", 0) / 2,  # XGBoost's gain lacks the ½.
        pruning="post" if method == "exact" else "pre",
        max_delta_step=params.get("max_delta_step", max_delta_step),
        monotone_constraints=_monotone(params.get("monotone_constraints")),
        interaction_constraints=params.get("interaction_constraints") or None,
        n_jobs=thread_limit(params),
        random_state=seed % 2**63,
    )
    if method == "exact":  # XGBoost's exact method grows level by level, whatever these say.
        own.grow_policy, own.max_leaves = "depthwise", None
    return checked(own)


def _refuse_unsupported(params: dict[str, Any]) -> None:
    for name, value in params.items():
        if name in _FIXED and value not in _FIXED[name]:
            raise UnsupportedError(f"rboost.xgboost does not support {name}={value!r}")


def _parsed(text: str) -> Any:
    """Read a number, a truth value or a list, any of which XGBoost takes as text."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        try:
            return float(text)
        except ValueError:
            return text


def _monotone(signs: Mapping[Any, int] | Sequence[int] | str | None) -> Mapping[Any, Any] | None:
    if signs is None or isinstance(signs, Mapping):
        return signs
    return {at: sign for at, sign in enumerate(numbers(signs).tolist()) if sign}
