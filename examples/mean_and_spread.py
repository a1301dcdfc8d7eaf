"""Learn a normal distribution's mean and standard deviation from its log-likelihood."""

import matplotlib.pyplot as plt
import numpy as np

import rboost

random = np.random.default_rng(0)
x = random.uniform(0, 10, 6000)
X, y = x[:, None], random.normal(3 * np.sin(x), 0.3 + x / 5)


def negative_log_likelihood(y_true, raw):
    mean, log_deviation = raw.T
    return 0.5 * ((y_true - mean) / np.exp(log_deviation)) ** 2 + log_deviation


normal = rboost.Objective(loss=negative_log_likelihood, n_outputs=2, link=["identity", "log"])
model = rboost.Booster(objective=normal, n_estimators=500, max_depth=3, early_stopping_rounds=20)
model.fit(X[:4500], y[:4500], eval_set=[(X[4500:], y[4500:])])
print(f"Held-out loss {min(model.history_['valid_0']['loss']):.3f} after {model.n_rounds_} rounds")

grid = np.linspace(0, 10, 400)
mean, deviation = model.predict(grid[:, None]).T
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.scatter(x[4500:], y[4500:], s=4, color="gray")
left.fill_between(grid, mean - 2 * deviation, mean + 2 * deviation, alpha=0.35)
left.plot(grid, mean)
left.set(xlabel="x", ylabel="y", title="The mean, and two deviations each way")
right.plot(grid, deviation, label="learned")
right.plot(grid, 0.3 + grid / 5, "k--", label="true")
right.set(xlabel="x", title="Standard deviation")
right.legend()
figure.savefig("mean_and_spread.png")
