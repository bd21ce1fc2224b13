"""An hourly forecast with 90% intervals, which stay honest as the demand grows and swings more.

It needs the extra "plot".
"""

import matplotlib.pyplot as plt
import numpy as np

from skforest import BoostedTreesRegressor

rng = np.random.default_rng(0)
time = np.arange(24 * 150)
hour, weekday = time % 24, time // 24 % 7
usual = (100 + time / 60) * (1.3 - np.cos(2 * np.pi * hour / 24)) * np.where(weekday < 5, 1, 0.6)
demand = usual * (1 + rng.normal(size=len(time)) * np.linspace(0.05, 0.12, len(time)))
X = np.column_stack([time, hour, weekday])

history = 24 * 90
model = BoostedTreesRegressor(n_estimators=100, coverage=0.9, random_state=0)
model.fit(X[:history], demand[:history], timestamps=time[:history])
forecasts, intervals = [], []
for day in np.split(time[history:], 60):
    forecasts.append(model.predict(X[day]))
    intervals.append(model.predict_interval(X[day]))
    model.partial_fit(X[day], demand[day], timestamps=time[day])
forecast, (low, high) = np.concatenate(forecasts), np.concatenate(intervals).T

week = slice(-24 * 7, None)
_, ax = plt.subplots(figsize=(9, 4), layout="constrained")
ax.fill_between(time[week] / 24, low[week], high[week], alpha=0.3, label="90% interval")
ax.plot(time[week] / 24, forecast[week], label="Forecast")
ax.plot(time[week] / 24, demand[week], "k.", label="Demand")
ax.set(xlabel="Day", ylabel="Demand")
ax.legend()
is_held = (low <= demand[history:]) & (demand[history:] <= high)
print(f"The intervals held {is_held.mean():.0%} of the hours")
plt.show()
