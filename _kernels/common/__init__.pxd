# What the other kernels share: tables, trees, random numbers and vectors.
