"""A region of the table in words, as a tree's splits are worded."""

from skforest._data.regions import Region
from skforest._data.schema import Schema
from skforest._data.tasks import Task
from skforest._explain.wording import Wording
from skforest._kernels.common.tree import Tree
from skforest._links import IDENTITY
from skforest._model.editing import fenced, rebuilt
from skforest._model.ensemble import Ensemble
from skforest._model.view import View

LISTED_LEVELS, PRECISION = 8, 4


def region_text(region: Region, schema: Schema, task: Task) -> str:
    texts, leaf = [], Tree(1)
    for condition in region:
        tree = rebuilt(leaf, **fenced((condition,), leaf.arrays(), leaf.arrays()))
        wording = Wording(View(Ensemble(0, IDENTITY, [tree]), schema, task), 0, None, PRECISION)
        if condition.levels:  # which are named even if they are most
            text = f"in {wording.level_set(condition.column, condition.levels, LISTED_LEVELS)}"
            text += " or missing" * condition.takes_missing
        elif condition.levels is None:
            text = wording.conditions(0, LISTED_LEVELS)[condition.is_above]
        else:
            text = "is missing"
        texts.append(f"{wording.name(0)} {text}")
    return " and ".join(texts) or "all rows"
