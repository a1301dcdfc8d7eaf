"""Tune parameters with Optuna, which prunes weak trials after a few rounds."""

import optuna
from sklearn.datasets import load_diabetes

import rboost

X, y = load_diabetes(return_X_y=True)


def cross_validated_rmse(trial):
    def prune(state):
        if state.n_rounds % 10 == 0:
            trial.report(state.score, state.n_rounds)
            if trial.should_prune():
                raise optuna.TrialPruned

    model = rboost.Booster(
        n_estimators=300,
        early_stopping_rounds=10,
        max_depth=trial.suggest_int("max_depth", 1, 5),
        learning_rate=trial.suggest_float("learning_rate", 0.03, 0.3, log=True),
        min_child_weight=trial.suggest_float("min_child_weight", 1, 50, log=True),
    )
    return rboost.cv(model, X, y, folds=3, callbacks=[prune]).scores["rmse"]


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(cross_validated_rmse, n_trials=15)

pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
print(f"Pruned {len(pruned)} of {len(study.trials)} trials.")
print(f"Best RMSE {study.best_value:.1f} with {study.best_params}")
