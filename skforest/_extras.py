"""Optional libraries, imported when they are used."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which of skforest's extras installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        raise ImportError(
            f"This needs {library}. Install it, or install skforest with the extra {extra!r}: "
            f'pip install ".[{extra}]" in its source folder.',
            name=module,
        ) from error
