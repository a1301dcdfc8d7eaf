"""An 80% prediction interval from three quantiles in one model, which never cross."""

import matplotlib.pyplot as plt
import numpy as np

import rboost

random = np.random.default_rng(0)
x = random.uniform(0, 10, 6000)
y = x * np.sin(x) + random.gamma(2, 0.3 + x / 5)
X, train, test = x[:, None], slice(4000), slice(4000, None)

model = rboost.Booster(
    objective=rboost.objectives.Quantile([0.1, 0.5, 0.9]),
    n_estimators=300,
    max_depth=3,
    min_child_weight=50,
)
model.fit(X[train], y[train])

low, _, high = model.predict(X[test]).T
covered = np.mean((low <= y[test]) & (y[test] <= high))
print(f"The 80% interval holds {covered:.1%} of the held-out rows")

grid = np.linspace(0, 10, 400)
low, median, high = model.predict(grid[:, None]).T
plt.scatter(x[test], y[test], s=4, color="gray", label="held-out rows")
plt.fill_between(grid, low, high, alpha=0.35, label=f"10% to 90%: holds {covered:.0%}")
plt.plot(grid, median, label="median")
plt.gca().set(xlabel="x", ylabel="y", title="Prediction intervals")
plt.legend()
plt.savefig("prediction_intervals.png")
