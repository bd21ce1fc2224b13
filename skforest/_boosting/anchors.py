"""Stand-ins for the rows of `fit`, which are gone, so that a stream does not undo their work.

An *anchor* is a copy of a streamed row, pulled into the extent of those rows, whose target is what
their trees predict. Where the stream covers old ground, anchors give the old rows their due
weight. Where it is novel, they make new trees split the novel rows off before changing anything.
"""

import numpy as np

from skforest._data.extent import Extent
from skforest._data.rows import Rows
from skforest._losses.base import Loss
from skforest._model.ensemble import Ensemble
from skforest._threads import thread_count


def placed(rows: Rows, extent: Extent | None, weight: float, rng: np.random.Generator) -> Rows:
    """Anchors of this total weight, still with the targets of their rows."""
    table = rows.table if extent is None else extent.pulled_in(rows.table, rng)
    return Rows(table, rows.y, np.full(len(rows), weight / len(rows)))


def labelled(anchors: Rows, model: Ensemble, loss: Loss, n_jobs: int | None) -> Rows:
    """With targets for which the model's gradient is 0."""
    if loss.link == "softmax":  # a class past the last has no gradient
        return Rows(anchors.table, np.full_like(anchors.y, loss.n_outputs), anchors.weight)
    y = model.predict(anchors.table, thread_count(n_jobs, model.work(anchors.table)))
    return Rows(anchors.table, np.ascontiguousarray(y[:, -loss.n_outputs :]), anchors.weight)
