"""Kernels that grow and refresh boosted trees."""
