"""A model as a zip of `model.json` and `.npy` arrays. docs/format.md specifies it."""

import io
import json
import math
import os
import shutil
import sys
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from sklearn.base import BaseEstimator

from skforest import _limits
from skforest._estimators.json_values import ARRAY_KINDS, NotStored, decode, encode, is_storable
from skforest._estimators.parameters import defaults
from skforest._saved import checked, checked_choice, checked_int, require
from skforest._version import __version__

FILE_VERSION = 1  # of the layout and the encoding; the state has a version of its own
HEADER = "model.json"
# What zipfile, json, NumPy and the estimators raise for a file that is not as it should be.
_FAULTS = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator to a file that can be loaded without running any code.

    The file is replaced at once, so a save that fails leaves the old one. A parameter that is code,
    such as a loss function, a scorer or a splitter, is not stored, and neither are callbacks.

    Parameters
    ----------
    model : estimator
        Any of skforest's estimators, or a `FeatureDeriver`: fitted, in mid-stream or unfitted. In
        mid-stream the file holds training rows, so ship ``model.freeze()``.
    path : str or path
        The file. By convention its name ends in ``.skf``.

    Examples
    --------
    >>> import tempfile, skforest
    >>> model = skforest.RandomForestRegressor(5).fit([[0], [1]], [0, 1])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     skforest.save(model, f"{folder}/model.skf")
    ...     skforest.load(f"{folder}/model.skf").n_samples_seen_
    2
    """
    header = _header(model)
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as archive:

        def store(array: np.ndarray) -> str:
            name = f"arrays/{len(archive.infolist())}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
            return name

        text = json.dumps(encode(header, store), allow_nan=False)
        archive.writestr(zipfile.ZipInfo(HEADER), text)  # with no date, so equal models are equal


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` has written. It runs no code from the file.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    model : estimator
        It predicts the same as the one that was saved, and goes on learning as that one would.

    Raises
    ------
    ValueError
        If the file is damaged, is of a newer format, or would unpack past the limit.
    """
    with open(path, "rb") as file:
        try:
            return _estimator(_read(file))
        except _FAULTS as error:
            fault = error if type(error) is ValueError else f"It is damaged ({error!r:.300})."
            raise ValueError(f"The file {os.fspath(path)!r} cannot be loaded. {fault}") from error


def _public_classes() -> dict[str, type]:
    package = sys.modules["skforest"]
    found = {name: getattr(package, name) for name in package.__all__}
    return {k: v for k, v in found.items() if isinstance(v, type) and issubclass(v, BaseEstimator)}


def _is_attribute(cls: type, name: str) -> bool:
    """Whether a file may hold this attribute. It must not hide a method, say."""
    return not hasattr(cls, name) or isinstance(getattr(cls, name), property)


def _header(model: Any) -> dict[str, Any]:
    name = type(model).__name__
    cls = _public_classes().get(name)
    # Those of skforest.dask are saved as their namesakes.
    if not (cls and type(model).__module__.partition(".")[0] == "skforest"):
        raise TypeError(
            f"save takes one of skforest's own estimators, and then a path, but got a {name}. Save "
            "the steps of a Pipeline one by one, and pickle a subclass."
        )

    def without_code(parameters: dict[str, Any]) -> dict[str, Any]:
        return {k: v if is_storable(v) else NotStored.of(v) for k, v in parameters.items()}

    others = model.__getstate__()
    parameters = {name: others.pop(name) for name in defaults(cls)}
    if (state := others.pop("_saved", None)) and "parameters" in state:
        state = state | {"parameters": without_code(state["parameters"])}
    return {
        "format_version": FILE_VERSION,
        "skforest_version": __version__,
        "estimator": name,
        "parameters": without_code(parameters),
        "attributes": {k: v for k, v in others.items() if _is_attribute(cls, k) and is_storable(v)},
        "state": state,
    }


@contextmanager
def _replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` once it is whole and on the disk."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
        raise OSError(f"A model can only be saved as a file, and {os.fspath(path)!r} is none.")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def _read(file: BinaryIO) -> dict[str, Any]:
    if not zipfile.is_zipfile(file):
        raise ValueError("It is cut short, or is not a file that skforest.save has written.")
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        size = sum(member.file_size for member in members)
        limit = max(_limits.MAX_UNPACKED_BYTES, _limits.MAX_UNPACKED_RATIO * file.seek(0, 2))
        if size > limit:
            raise ValueError(f"It would unpack to {size:,} bytes, and its limit is {limit:,}.")
        # zipfile does not hold the other methods to a member's stated size.
        methods = {member.compress_type for member in members}
        require(methods <= {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}, "it is not a plain zip")
        # Each is read once, or else a small file could name one array a million times.
        unread = {member.filename: member for member in members}

        def read(name: str) -> bytes:
            require(name in unread, f"{name!r:.80} is missing")
            with archive.open(member := unread.pop(name)) as stream:
                return stream.read(member.file_size + 1)

        text = read(HEADER)
        if (version := checked_int(json.loads(text), "format_version", 1)) > FILE_VERSION:
            raise ValueError(f"It has the newer format {version}. Upgrade skforest to load it.")
        return json.loads(text, object_hook=partial(decode, fetch=lambda name: _array(read(name))))


def _array(content: bytes) -> np.ndarray:
    """As `np.load`, which would first allocate whatever size the header claims."""
    stream = io.BytesIO(content)
    require(np.lib.format.read_magic(stream) == (1, 0), "an array is not of .npy version 1.0")
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    require(dtype.kind in ARRAY_KINDS and dtype.itemsize, f"an array holds {dtype}")
    start = stream.tell()
    require(math.prod(shape) * dtype.itemsize == len(content) - start, "an array's size is wrong")
    return np.ndarray(shape, dtype, content, start, order="F" if is_fortran else "C").copy()


def _estimator(header: dict[str, Any]) -> Any:
    classes = _public_classes()
    cls = classes[checked_choice(header, "estimator", classes)]
    parameters: dict[str, Any] = checked(header, "parameters", dict)
    attributes: dict[str, Any] = checked(header, "attributes", dict)
    if unknown := [name for name in parameters if name not in defaults(cls)]:
        raise ValueError(
            f"It has the parameter {unknown[0]!r}, which this skforest lacks. It was saved by "
            f"version {header.get('skforest_version')}: upgrade skforest to load it."
        )
    for name in attributes:
        require(_is_attribute(cls, name), f"it has the attribute {name!r}")
    state: Any = checked(header, "state", (dict, type(None)))
    model = cls()
    model.__setstate__(attributes | parameters | ({} if state is None else {"_saved": state}))
    return model
