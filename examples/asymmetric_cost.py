"""Stock a shop when running out costs more than a leftover, by a margin that differs by day."""

import matplotlib.pyplot as plt
import numpy as np

import rboost

random = np.random.default_rng(0)
temperature = random.uniform(5, 35, 4000)
demand = random.gamma(12, (20 + temperature**1.5) / 12)
profit = random.uniform(3, 6, len(demand))
X, train, test = temperature[:, None], slice(3000), slice(3000, None)


def cost(demand, stock, profit):
    """Each missed sale loses its profit, and each leftover costs 1."""
    return np.where(demand > stock, profit * (demand - stock), stock - demand)


for_cost = rboost.Booster(objective=rboost.Objective(loss=cost), max_depth=2)
for_cost.fit(X[train], demand[train], extra={"profit": profit[train]})
for_mean = rboost.Booster(max_depth=2).fit(X[train], demand[train])

grid = np.linspace(5, 35, 300)[:, None]
plt.scatter(X[test], demand[test], s=5, color="lightgray", label="demand")
for name, model in [("squared error", for_mean), ("the cost itself", for_cost)]:
    daily = cost(demand[test], model.predict(X[test]), profit[test]).mean()
    print(f"Trained on {name}: {daily:.1f} a day")
    plt.plot(grid, model.predict(grid), label=f"trained on {name}: {daily:.1f} a day")
plt.gca().set(xlabel="temperature", ylabel="units", title="How much to stock")
plt.legend()
plt.savefig("asymmetric_cost.png")
