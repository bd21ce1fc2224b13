"""Kernels that sketch columns and bin rows."""
