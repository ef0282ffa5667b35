"""The settings of the Pairwise Difference Learning study.

They stand apart from the code that fits, so that planning a study need not import scikit-learn.
"""

CPU_LEARNERS = ("decision_tree", "extra_tree", "bagging")
CPU_MAX_PAIRS = 10_000
TALK_SEEDS = {"classification": 9, "regression": 11}
VALIDATION_SHARE = 0.3
INNER_FOLDS = 3

_CRITERION = {"criterion": ["gini", "entropy"]}
_NODE_SIZES = {"min_samples_split": [2, 4, 8, 16, 21], "min_samples_leaf": [1, 2, 4, 10, 21]}
_RATE = {"learning_rate": [0.01, 0.1, 1.0]}
_FOREST: dict[str, list] = {
    **_CRITERION,
    **_NODE_SIZES,
    "max_features": ["sqrt", 0.05, 0.17, 0.29, 0.41, 0.52, 0.64, 0.76, 0.88, 1.0],
    "bootstrap": [True, False],
}
# The base learners, each with the talk's grid for tuning it as a classifier.
GRIDS: dict[str, dict[str, list]] = {
    "extra_trees": _FOREST,
    "random_forest": _FOREST,
    "bagging": {
        "n_estimators": [5, 10, 100, 256],
        "max_samples": [0.5, 1.0],
        "max_features": [0.5, 0.9, 1.0],
        "bootstrap": [True, False],
        "bootstrap_features": [True, False],
    },
    "hist_boosting": {
        **_RATE,
        "max_iter": [10, 100],
        "max_leaf_nodes": [3, 31, 256],
        "min_samples_leaf": [4, 20, 64],
        "l2_regularization": [0.0, 0.01, 0.1],
        "max_bins": [2, 64, 255],
    },
    "extra_tree": {
        **_CRITERION,
        "min_samples_split": [2, 5, 10],
        "min_samples_leaf": [1, 2, 4],
        "max_features": ["sqrt", "log2", None],
        "max_leaf_nodes": [None, 2, 12, 56],
        "min_impurity_decrease": [0.0, 0.1, 0.5],
    },
    "decision_tree": {**_CRITERION, **_NODE_SIZES, "max_depth": [None, 1, 2, 4, 6, 8, 11]},
    "boosting": {
        **_RATE,
        **_NODE_SIZES,
        "subsample": [0.05, 0.37, 0.68, 1.0],
        "max_features": [0.15, 0.68, None],
    },
}
LEARNERS = tuple(GRIDS)
