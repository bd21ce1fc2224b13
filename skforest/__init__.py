"""Random forests and boosted trees that keep learning in bounded memory."""

__version__ = "0.1.0"
