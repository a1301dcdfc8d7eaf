"""Fit a noisy plane with a tenth of its cells missing, and watch each tree's best gain fall."""

import matplotlib.pyplot as plt
import numpy as np

import rboost

rng = np.random.default_rng(0)
X = rng.uniform(0, 10, size=(200, 5))
y = 3 * X[:, 0] + 2 * X[:, 1] + 1.5 * X[:, 2] + rng.normal(scale=2, size=200)
X[rng.random(X.shape) < 0.1] = np.nan  # Each split learns which side these go to.
X_train, X_test, y_train, y_test = X[:140], X[140:], y[:140], y[140:]

model = rboost.Booster(n_estimators=70, max_depth=3, learning_rate=0.05).fit(X_train, y_train)

for number, tree in enumerate(model.trees_, start=1):
    print(f"Tree {number:2}: best gain {tree.gain[tree.left >= 0].max():8.2f}")
predicted = model.predict(X_test)
error = np.sqrt(np.mean((predicted - y_test) ** 2))
error_of_mean = np.sqrt(np.mean((y_train.mean() - y_test) ** 2))
print(f"Test RMSE: {error:.2f}, against {error_of_mean:.2f} for predicting the mean")

figure, axes = plt.subplots(figsize=(5.5, 5.5), layout="constrained")
has_gap = np.isnan(X_test[:, :3]).any(axis=1)
axes.scatter(y_test[~has_gap], predicted[~has_gap], label="x₁, x₂ and x₃ known")
axes.scatter(y_test[has_gap], predicted[has_gap], marker="x", label="one or more missing")
axes.axline((y_test.mean(), y_test.mean()), slope=1, color="grey", label="perfect prediction")
axes.set(xlabel="True y", ylabel="Predicted y", title=f"Test rows: RMSE {error:.2f}")
axes.set_aspect("equal", adjustable="datalim")
axes.legend()
figure.savefig("missing_values.png")
print("Wrote missing_values.png")
