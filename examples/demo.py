"""Classify handwritten digits, and print the held-out score."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import rboost

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.25, random_state=0)

model = rboost.Booster(objective="softmax", n_estimators=200, max_depth=3).fit(X_train, y_train)

accuracy = (model.predict(X_test).argmax(axis=1) == y_test).mean()
print(f"Trained on {len(y_train)} images of digits.")
print(f"Accuracy on {len(y_test)} held-out images: {accuracy:.1%}")
