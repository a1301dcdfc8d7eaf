"""One worker's rows of a Dask `Dataset`."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from rboost._arrays import Array
from rboost._batches import Batch, BatchDataset, Batches
from rboost._census import Census
from rboost._dask.partitions import Plan
from rboost._dataset import Relabelling
from rboost._features import Features
from rboost._messages import blaming
from rboost._rows import RowValues, group_numbers
from rboost._schema import Schema
from rboost._tables import Tables
from rboost._team import Team


class Shard(BatchDataset):
    """The partitions of `plans`, whose features are described by those of the whole team."""

    def __init__(
        self,
        team: Team,
        plans: list[Plan],
        held: dict[int, Any],
        extra_names: list[str],
        changes: Iterable[Relabelling],
    ) -> None:
        parts = [_read(plan, held, extra_names, changes) for plan in plans]
        batches = Batches(parts.copy, partition_numbers=[plan.number for plan in plans])
        values = batches.first_pass()
        assert values is not None
        batches.census = reduce(Census.merge, team.gather(batches.census))
        if values.qid is not None:
            _refuse_split_queries(team, values.qid, plans)
        super().__init__(batches, values, team=team)

    def _learn(self, categorical: Iterable[str | int]) -> tuple[Schema, Tables]:
        censuses = self._team.gather(self._batches.census_for(categorical))
        schema = reduce(Census.merge, censuses).schema()
        return schema, self._tables(schema, training=True)


def _read(
    plan: Plan, held: dict[int, Any], extra_names: list[str], changes: Iterable[Relabelling]
) -> Batch:
    with blaming(plan.number, "partition"):
        features = Features(held[next(plan.sources())])
        margin, qid = plan.read("base_margin", held), plan.read("qid", held)
        extra = {name: plan.read(f"extra[{name!r}]", held) for name in extra_names}
        values = RowValues.read(features.n_rows, *plan.labels(held, changes), margin, qid, extra)
        return Batch(features, values)


def _refuse_split_queries(team: Team, qid: Array, plans: list[Plan]) -> None:
    numbers = team.split(group_numbers(qid, "qid", len(qid)))
    distinct = [
        (plan.number, ids[np.unique(each, return_index=True)[1]])
        for plan, ids, each in zip(plans, team.split(qid), numbers, strict=True)
    ]
    owners, queries = zip(*team.by_run(distinct).values(), strict=True)
    ids = np.concatenate(queries)
    order = ids.argsort(kind="stable")
    repeats = np.flatnonzero(ids[order[1:]] == ids[order[:-1]])
    if len(repeats):
        pair = order[repeats[0] : repeats[0] + 2]
        first, second = np.repeat(owners, list(map(len, queries)))[pair]
        raise ValueError(
            f"the query {ids[pair].tolist()[0]!r} has rows in partitions {first} and {second}, but "
            'each query must lie in one. Repartition the frame with frame.shuffle(on="qid"), and '
            "take X, y and qid from the result"
        )
