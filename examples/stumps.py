"""Build a straight line out of ten stumps, with a hand-written gradient and hessian."""

import matplotlib.pyplot as plt
import numpy as np

import rboost


def gradient(y_true, raw):
    """The slope of the loss ½ (raw − y)²."""
    return raw - y_true


def hessian(y_true, raw):
    """Its curvature."""
    return np.ones_like(raw)


def squared_error(y_true, raw):
    return gradient(y_true, raw), hessian(y_true, raw)


rng = np.random.default_rng(0)
x = np.sort(rng.uniform(0, 10, size=1000))
y = 2 * x + 3 + rng.normal(scale=2, size=1000)
X = x[:, None]

model = rboost.Booster(objective=squared_error, n_estimators=10, max_depth=1, learning_rate=1)
model.fit(X, y)

stages = list(model.staged_predict(X))
splits = [tree.threshold[0] for tree in model.trees_]
numbers = range(1, len(splits) + 1)
for number, split, stage in zip(numbers, splits, stages, strict=True):
    print(f"Tree {number:2}: x < {split:.2f}, RMSE {np.sqrt(np.mean((stage - y) ** 2)):.2f}")

figure, panels = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
data, accuracy, progress, cuts = panels.flat
colours = plt.colormaps["viridis_r"](np.linspace(0.05, 1, len(stages)))

data.scatter(x, y, s=6, alpha=0.5)
data.plot(x, 2 * x + 3, color="black", label="y = 2x + 3")
data.set(title="The data", xlabel="x", ylabel="y")
data.legend()

accuracy.scatter(y, stages[-1], s=6, alpha=0.5)
accuracy.axline((y.mean(), y.mean()), slope=1, color="black")
accuracy.set(title="Prediction against truth", xlabel="True y", ylabel="Predicted y")

for number, stage, colour in zip(numbers, stages, colours, strict=True):
    progress.step(x, stage, where="mid", color=colour, label=number)
progress.set(title="The prediction after each tree", xlabel="x", ylabel="Predicted y")
progress.legend(title="Trees", ncols=2, loc="upper left")

cuts.bar(numbers, splits, color=colours)
cuts.set(title="Each tree's split value", xlabel="Tree", ylabel="x", xticks=numbers)

figure.savefig("stumps.png")
print("Wrote stumps.png")
