"""Compares each built-in objective's test loss and fit time with its counterpart in XGBoost."""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from scipy import stats
from sklearn import metrics

import rboost
from rboost import objectives
from timing import least_times, print_header, print_row

ROUNDS = 100
SETTINGS = {"learning_rate": 0.1, "max_depth": 6, "reg_lambda": 1, "min_child_weight": 1}
# XGBoost starts these too far from large labels to converge, so it is given their median.
FAR_STARTS = ("reg:pseudohubererror", "reg:squaredlogerror", "survival:aft")


@dataclass
class Rows:
    X: pd.DataFrame
    y: np.ndarray
    margin: np.ndarray | None = None
    qid: np.ndarray | None = None

    def __getitem__(self, rows):
        columns = (self.y, self.margin, self.qid)
        return Rows(self.X[rows], *(None if column is None else column[rows] for column in columns))


def read(path):
    frame = pd.read_parquet(path)
    frame = frame.sort_values("qid", kind="stable") if "qid" in frame else frame
    y = frame.filter(regex=r"^target(_\d+)?$")
    return Rows(
        frame.drop(columns=[*y.columns, "qid", "exposure"], errors="ignore"),
        y.to_numpy(float).squeeze(),
        np.log(frame["exposure"].to_numpy(float)) if "exposure" in frame else None,
        frame["qid"].to_numpy() if "qid" in frame else None,
    )


def split(data, seed):
    """Hold out a fifth of the rows, or of the queries."""
    units = np.arange(len(data.y)) if data.qid is None else np.unique_inverse(data.qid)[1]
    is_test = (np.random.default_rng(seed).permutation(units.max() + 1) % 5 == 0)[units]
    return data[~is_test], data[is_test]


def relabel(change):
    return lambda data: Rows(data.X, change(data.y), data.margin, data.qid)


def claims(data):
    return Rows(data.X, data.y)[data.y > 0]


def right_censor(times):
    """Negate about a third of the times, cut short at random."""
    limits = 1.5 * np.random.default_rng(0).permutation(times)
    return np.where(times <= limits, times, -limits)


def interval_censor(times):
    """Right-censor the times, and widen half of the others to intervals."""
    signed = right_censor(times)
    width = 1 + np.random.default_rng(1).random((2, len(times))) * (np.arange(len(times)) % 2)
    upper = np.where(signed > 0, signed * width[1], np.inf)
    return np.column_stack([np.where(signed > 0, signed / width[0], -signed), upper])


def on_labels(loss, **settings):
    return lambda test, predicted: loss(test.y, predicted, **settings)


def huber(y, predicted, delta):
    inner = np.minimum(np.abs(y - predicted), delta)
    return np.mean(inner * (np.abs(y - predicted) - inner / 2))


def pinball(y, predicted, quantiles):
    each = zip(predicted.reshape(len(y), -1).T, quantiles, strict=True)
    return np.mean([metrics.mean_pinball_loss(y, column, alpha=q) for column, q in each])


def rmsle(y, predicted):
    return metrics.root_mean_squared_log_error(y, np.maximum(predicted, 0))


def ranking_loss(score):
    """One less the mean score of the queries that have a relevant row."""

    def loss(test, predicted):
        queries = (test.qid == qid for qid in np.unique(test.qid[test.y > 0]))
        return 1 - np.mean([score(test.y[rows], predicted[rows]) for rows in queries])

    return loss


def ndcg(y, predicted):
    return metrics.ndcg_score([2**y - 1], [predicted], k=10)


def cox_nll(y, hazards):
    order = np.argsort(np.abs(y))
    at_risk = np.cumsum(hazards[order][::-1])[::-1][np.searchsorted(np.abs(y)[order], y[y > 0])]
    return np.mean(np.log(at_risk / hazards[y > 0]))


def aft_nll(y, times, noise):
    low, high = np.log(y.T / times)
    exact = noise.pdf(low) / y[:, 0]
    return -np.mean(np.log(np.where(low == high, exact, noise.sf(low) - noise.sf(high))))


@dataclass
class Case:
    name: str
    objective: object
    counterpart: dict
    loss: Callable
    files: list[str]
    prepare: Callable = lambda data: data


def huber_case(file, delta):
    counterpart = {"objective": "reg:pseudohubererror", "huber_slope": delta}
    loss = on_labels(huber, delta=delta)
    return Case(f"huber, delta {delta:g}", objectives.Huber(delta), counterpart, loss, [file])


def quantile_case(*quantiles):
    counterpart = {"objective": "reg:quantileerror", "quantile_alpha": list(quantiles)}
    name, loss = (
        "quantile, " + " ".join(map(str, quantiles)),
        on_labels(pinball, quantiles=quantiles),
    )
    return Case(name, objectives.Quantile(quantiles), counterpart, loss, POSITIVE)


def aft_case(distribution, noise):
    counterpart = {"objective": "survival:aft", "aft_loss_distribution": distribution}
    objective, loss = objectives.AFT(distribution), on_labels(aft_nll, noise=noise)
    name, prepare = f"aft, {distribution}", relabel(interval_censor)
    return Case(name, objective, counterpart, loss, POSITIVE, prepare)


def case(name, counterpart, *rest):
    return Case(name, name, {"objective": counterpart}, *rest)


POSITIVE = ["california_housing", "bike_sharing"]
REAL = [*POSITIVE, "sarcos"]
GAMMA_DEVIANCE = on_labels(metrics.mean_gamma_deviance)
CASES = [
    case("squared_error", "reg:squarederror", on_labels(metrics.root_mean_squared_error), REAL),
    case("absolute_error", "reg:absoluteerror", on_labels(metrics.mean_absolute_error), REAL),
    huber_case("california_housing", 50_000),
    huber_case("bike_sharing", 50),
    huber_case("sarcos", 5),
    quantile_case(0.5),
    quantile_case(0.9),
    quantile_case(0.1, 0.5, 0.9),
    case("squared_log_error", "reg:squaredlogerror", on_labels(rmsle), POSITIVE),
    case(
        "poisson",
        "count:poisson",
        on_labels(metrics.mean_poisson_deviance),
        ["fremtpl2", "bike_sharing"],
    ),
    case("gamma", "reg:gamma", GAMMA_DEVIANCE, POSITIVE),
    case("gamma", "reg:gamma", GAMMA_DEVIANCE, ["bemtpl97"], claims),
    case(
        "tweedie",
        "reg:tweedie",
        on_labels(metrics.mean_tweedie_deviance, power=1.5),
        ["bemtpl97", "bike_sharing"],
    ),
    case("logistic", "binary:logistic", on_labels(metrics.log_loss), ["adult"]),
    case("hinge", "binary:hinge", on_labels(metrics.zero_one_loss), ["adult"]),
    case("lambdarank", "rank:ndcg", ranking_loss(ndcg), ["mq2008"]),
    Case(
        "lambdarank, map",
        objectives.LambdaRank("map"),
        {"objective": "rank:map"},
        ranking_loss(metrics.average_precision_score),
        ["mq2008"],
        relabel(np.sign),
    ),
    case("pairwise", "rank:pairwise", ranking_loss(ndcg), ["mq2008"]),
    case("cox", "survival:cox", on_labels(cox_nll), POSITIVE, relabel(right_censor)),
    aft_case("normal", stats.norm),
    aft_case("logistic", stats.logistic),
    aft_case("extreme", stats.gumbel_l),
]


def train_rboost(case, train, threads):
    model = rboost.Booster(
        objective=case.objective, n_estimators=ROUNDS, n_jobs=threads, **SETTINGS
    )
    return model.fit(train.X, train.y, base_margin=train.margin, qid=train.qid).predict


def train_xgboost(case, train, threads):
    labels = {"label": train.y}
    if isinstance(case.objective, objectives.AFT):
        labels = {"label_lower_bound": train.y[:, 0], "label_upper_bound": train.y[:, 1]}
    # A margin replaces XGBoost's intercept, so it is given the mean rate as part of it.
    start = 0 if train.margin is None else np.log(train.y.sum() / np.exp(train.margin).sum())

    def shifted(margin):
        return None if margin is None else margin + start

    matrix = xgboost.QuantileDMatrix(
        train.X,
        base_margin=shifted(train.margin),
        qid=train.qid,
        enable_categorical=True,
        nthread=threads,
        **labels,
    )
    params = case.counterpart | SETTINGS | {"nthread": threads}
    if params["objective"] in FAR_STARTS:
        params["base_score"] = np.median(labels.get("label_lower_bound", train.y), axis=0).tolist()
    model = xgboost.train(params, matrix, ROUNDS)
    return lambda X, base_margin: model.inplace_predict(X, base_margin=shifted(base_margin))


def compare(case, path, options):
    """Print a row: the mean test losses over the splits, and the times on the first."""
    data = case.prepare(read(path))
    losses, first_fits = [], []
    for trainer in (train_rboost, train_xgboost):
        values = []
        for seed in range(options.splits):
            train, test = split(data, seed)
            fit = partial(trainer, case, train, options.threads)
            if seed == 0 and options.repeats:
                first_fits.append(fit)
            values.append(case.loss(test, fit()(test.X, base_margin=test.margin).astype(float)))
        losses.append(np.mean(values))
    seconds = [time for time, _ in least_times(first_fits, options.repeats)]
    times = (
        [f"{time:.3f}" for time in seconds] + [f"{seconds[1] / seconds[0]:.1f}"] if seconds else []
    )
    change = f"{losses[0] / losses[1] - 1:+.1%}"
    print_row(case.name, path.stem, *(f"{loss:.5g}" for loss in losses), change, *times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path, help="the folder of Parquet files")
    parser.add_argument("--only", default="", help="a pattern that 'objective file' must match")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=3, help="0 compares only the losses")
    options = parser.parse_args()
    times = ["seconds", "XGBoost", "speed-up"] if options.repeats else []
    print_header("objective", "data", "test loss", "XGBoost", "change", *times)
    for case in CASES:
        for file in case.files:
            if re.search(options.only, f"{case.name} {file}"):
                compare(case, options.data / f"{file}.parquet", options)


if __name__ == "__main__":
    main()
