# What the other kernels share: tables, trees, random numbers and the choice of AVX2.
