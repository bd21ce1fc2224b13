"""Kernels that grow a forest's trees."""
