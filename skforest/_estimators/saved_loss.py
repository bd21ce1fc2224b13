"""A user's loss in a saved model, which must load and predict where the function is missing."""

import pickle
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from inspect import isfunction
from operator import attrgetter
from typing import Any, NoReturn


@dataclass
class LossReference:
    """Names a function. A model that is loaded where it cannot be found has this as its `loss`."""

    module: str
    name: str
    function: Any = None  # for a copy within the process; it is not saved

    def __reduce__(self) -> tuple[Any, ...]:
        return LossReference, (self.module, self.name)

    def __deepcopy__(self, memo: Any) -> "LossReference":
        return self

    def found(self) -> Any:
        """The function, or else this reference."""
        with suppress(ImportError, AttributeError):
            return self.function or attrgetter(self.name)(import_module(self.module))
        return self

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise ValueError(
            f"This model was saved with the function {self.module}.{self.name} as its loss, which "
            "cannot be found here. It predicts without it. To go on learning, give it again with "
            "set_params(loss=...)."
        )


def to_save(loss: Any) -> Any:
    """A callable object is saved whole, with its settings, if pickle can do that."""
    if not callable(loss):
        return loss
    if type(loss) is partial:
        return partial(to_save(loss.func), *loss.args, **loss.keywords)
    if not isfunction(loss):
        with suppress(pickle.PicklingError, AttributeError, TypeError):
            pickle.dumps(loss)
            return loss
        return LossReference(type(loss).__module__, f"{type(loss).__qualname__}(...)", loss)
    return LossReference(loss.__module__, loss.__qualname__, loss)


def loaded(loss: Any) -> Any:
    """The inverse of `to_save`, as far as the function can be found."""
    if type(loss) is partial:
        return partial(loaded(loss.func), *loss.args, **loss.keywords)
    return loss.found() if isinstance(loss, LossReference) else loss
