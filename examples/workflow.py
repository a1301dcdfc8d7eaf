"""From a raw frame, through cross-validation, a fit and explanations, to a saved model."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import rboost

# Made-up customers. Text, dates and missing values go in as they are.
rng, n = np.random.default_rng(0), 4000
X = pd.DataFrame(
    {
        "plan": rng.choice(["basic", "family", "student", "business"], n),
        "monthly_fee": rng.gamma(9, 5, n).round(2),
        "support_calls": rng.poisson(1.2, n),
        "rating": rng.choice([1, 2, 3, 4, 5, np.nan], n),
        "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, n), "D"),
    }
)
risk = 0.8 * X.support_calls - 0.5 * X.rating.fillna(2) + 1.5 * (X.joined > "2023-06-01")
risk += 0.04 * X.monthly_fee * (X.plan == "student")
y = np.where(risk + rng.logistic(size=n) > 1, "left", "stayed")
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = rboost.RBoostClassifier(n_estimators=1000, max_depth=3, early_stopping_rounds=20)
result = rboost.cv(model, X_train, y_train, return_train_score=True)
print(result)

model.set_params(n_estimators=result.n_rounds, early_stopping_rounds=None).fit(X_train, y_train)
print(f"Held-out AUC: {roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]):.3f}")
print(pd.Series(model.feature_importances_, model.feature_names_in_).round(3).to_string())

figure, axes = plt.subplots(2, 2, figsize=(13, 9), layout="constrained")
rboost.plot.learning_curve(result, ax=axes[0, 0])
rboost.plot.predictions(model, X_test, y_test, ax=axes[0, 1])
rboost.plot.shap_summary(model, X_test, ax=axes[1, 0])
rboost.plot.tree(model, 0, ax=axes[1, 1])
figure.savefig("workflow.png")

model.save("customers.json")
loaded = rboost.RBoostClassifier.load("customers.json")
print("The saved model predicts", loaded.predict(X_test[:3]))
