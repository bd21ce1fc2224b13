"""The release, apart from the top package so that any layer can read it."""

__version__ = "0.1.0"
