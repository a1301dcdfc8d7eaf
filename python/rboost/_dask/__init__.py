"""Training and prediction on Dask collections.

The caller's process runs the loop over rounds, as in any fit. Each worker that holds rows runs the
usual `Learner` or `Evaluation` on them, and the workers merge their sums among themselves.

Caller: `dataset` → `partitions` → `crew` → `run`. Worker: `member` → `shard`, with `post`.
"""

import copyreg

from rboost import _core
from rboost._messages import require

require("distributed", "dask")


def _read_model(text: bytes) -> _core.Model:
    return _core.Model.from_json(text)[0]


copyreg.pickle(_core.Model, lambda model: (_read_model, (model.to_json("{}"),)))
