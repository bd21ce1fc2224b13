"""When customers leave: curves for two kinds of contract, whose hazards cross."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skforest import BoostedTreesSurvival

rng = np.random.default_rng(0)
n_customers = 6000
contract, price = rng.choice(["monthly", "yearly"], n_customers), rng.uniform(20, 80, n_customers)
X = pd.DataFrame({"contract": contract, "price": price})
# Those on a monthly contract leave early or not at all, and the others once their year is over.
months = rng.weibull(np.where(contract == "monthly", 0.6, 3)) * 20 * (50 / price) ** 0.5
watched = rng.uniform(1, 48, n_customers)  # the months since each one joined
y = pd.DataFrame({"has_left": months <= watched, "months": np.minimum(months, watched)})

model = BoostedTreesSurvival(n_estimators=100, max_depth=2, random_state=0).fit(X[:5000], y[:5000])

offers = pd.DataFrame({"contract": ["monthly", "yearly"], "price": 50})
monthly, yearly = model.predict_survival_function(offers)
for name, curve in {"monthly": monthly, "yearly": yearly}.items():
    plt.step(curve.x, curve.y, where="post", label=f"{name} contract")
plt.xlabel("months")
plt.ylabel("share who stay")
plt.legend()
plt.show()

print(f"Harrell's C on new customers: {model.score(X[5000:], y[5000:]):.2f}")
for month in (6, 30):
    print(f"after {month} months: {monthly(month):.0%} of monthly, {yearly(month):.0%} of yearly")
