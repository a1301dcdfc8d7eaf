"""Focal loss, which spends less on rows that are already easy, from the loss alone."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import log_expit
from sklearn.datasets import make_classification
from sklearn.metrics import PrecisionRecallDisplay
from sklearn.model_selection import train_test_split

import rboost

X, y = make_classification(12_000, n_informative=6, weights=[0.96], random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)


def focal(y_true, raw):
    log_right = log_expit(np.where(y_true == 1, raw, -raw))
    return -(np.expm1(log_right) ** 2) * log_right


for name, objective in [
    ("log loss", "logistic"),
    ("focal loss", rboost.Objective(loss=focal, link="logit")),
]:
    scores = rboost.Booster(objective=objective).fit(X_train, y_train).predict(X_test)
    curve = PrecisionRecallDisplay.from_predictions(y_test, scores, name=name, ax=plt.gca())
    print(f"{name}: average precision {curve.average_precision:.3f}")
plt.title(f"A class with {y.mean():.0%} of the rows")
plt.savefig("focal_loss.png")
