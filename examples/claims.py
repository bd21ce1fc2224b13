"""Claims on policies that ran for different times: a frequency model and a pure premium."""

import numpy as np

from skforest import BoostedTreesRegressor

rng = np.random.default_rng(0)
n_policies = 40_000
age, power = rng.integers(18, 80, n_policies), rng.uniform(40, 200, n_policies)
X = np.column_stack([age, power])
years = rng.uniform(0.1, 3, n_policies)
claims = rng.poisson(years * np.where(age < 25, 0.2, 0.08) * (power / 110) ** 0.5)
cost = rng.gamma(2 * claims, 600)

# Each model learns a rate, for one year, and the exposure is the row's weight.
rising_with_power = {"monotonic_cst": [0, 1], "max_depth": 2, "random_state": 0}
frequency = BoostedTreesRegressor(loss="poisson", **rising_with_power)
frequency.fit(X, claims / years, sample_weight=years)
premium = BoostedTreesRegressor(loss="tweedie", **rising_with_power)
premium.fit(X, cost / years, sample_weight=years)

expected = years * frequency.predict(X)
print(f"{claims.sum():,} claims were made, and {expected.sum():,.0f} expected")
for name, drivers in [("other", age >= 25), ("young", age < 25)]:
    print(f"{name} drivers: a pure premium of {premium.predict(X[drivers]).mean():.0f} a year")
    print(f"{name} drivers: {frequency.predict(X[drivers]).mean():.3f} claims a year")
