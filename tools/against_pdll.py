"""Measure adaprl.pdl beside pdll 1.0.0, and print the result as JSON.

Needs the extra `pdll-benchmark`. Times are CPU seconds on one thread, the best of several repeats.
"""

import argparse
import json
import multiprocessing
import platform
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
from joblib import parallel_config
from scipy.special import rel_entr
from sklearn import datasets
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_limits

import adaprl.pdl
from adaprl.pdl.weights import PENALTIES

REGRESSOR, CLASSIFIER = "PairwiseDifferenceRegressor", "PairwiseDifferenceClassifier"
OPTIMISED = ("L2", "KLD", "L1", "L1L2", "Optimize")
HEURISTICS = ("NegativeError", "InverseError", "OrderedVoting", "KMeansClusterCenters")
MEMORY_ROWS, MEMORY_FEATURES = 10_000, 10

Libraries = dict[str, Any]


def _split(loader: Callable, n_train: int) -> tuple[np.ndarray, ...]:
    X, y = loader(return_X_y=True)
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [n_train])
    return X[train], y[train], X[test], y[test]


def _fitted(libraries: Libraries, name: str, learner: Any, X: Any, y: Any, **options: Any) -> dict:
    return {
        label: getattr(library, name)(learner, max_pairs=None, random_state=0, **options).fit(X, y)
        for label, library in libraries.items()
    }


def _best_seconds(calls: dict[str, Callable], repeats: int) -> dict[str, float]:
    """The calls take turns, so that a change in the machine's load falls on both."""
    best = dict.fromkeys(calls, np.inf)
    # Quick calls are the noisiest, so they repeat until some seconds have passed.
    rounds, deadline = 0, time.process_time() + 3
    while rounds < repeats or time.process_time() < deadline:
        rounds += 1
        for label, call in calls.items():
            start = time.process_time()
            call()
            best[label] = min(best[label], time.process_time() - start)
    return {**best, "speedup": best["pdll"] / best["adaprl"]}


def _largest_gap(models: dict, output: Callable) -> float:
    return float(np.abs(np.asarray(output(models["pdll"])) - output(models["adaprl"])).max())


def agreement(libraries: Libraries) -> dict[str, float]:
    """The largest absolute difference between the two packages' outputs, case by case."""
    gaps = {}
    X, y, X_test, y_test = _split(datasets.load_diabetes, 100)
    tree = DecisionTreeRegressor(random_state=0)
    for label, learner in {"ridge": Ridge(), "default": None, "tree": tree}.items():
        models = _fitted(libraries, REGRESSOR, learner, X, y)
        gaps[f"regressor, {label}"] = _largest_gap(models, lambda model: model.predict(X_test))
    for method in HEURISTICS:
        for model in models.values():
            model.learn_anchor_weights(X_test, y_test, method=method, enable_warnings=False)
        gaps[f"regressor, tree, {method}"] = _largest_gap(models, lambda m: m.predict(X_test))

    X, y, X_test, _ = _split(datasets.load_wine, 100)
    tree = DecisionTreeClassifier(max_depth=6, class_weight="balanced", random_state=0)
    cases: dict[str, tuple[Any, dict]] = {
        "default": (None, {}),
        "tree": (tree, {}),
        "tree, use_prior": (tree, {"use_prior": True}),
        "tree, class_weight": (tree, {"class_weight": "balanced"}),
    }
    for label, (learner, options) in cases.items():
        models = _fitted(libraries, CLASSIFIER, learner, X, y, **options)
        gaps[f"classifier, {label}"] = _largest_gap(models, lambda m: m.predict_proba(X_test))
    return gaps


def _objective(predictions: np.ndarray, y: np.ndarray, weights: Any, method: str) -> float:
    """The weighting objective, written out apart from the optimiser that it judges."""
    w = np.clip(np.asarray(weights), 0, None)
    w /= w.sum()
    strengths = PENALTIES[method]
    penalty = (
        strengths.l1_lambda * (1 - w.max())
        + strengths.l2_lambda * np.linalg.norm(w)
        + strengths.kld_lambda * rel_entr(w, 1 / len(w)).sum() / len(w)
    )
    uniform_error = np.abs(predictions.mean(axis=1) - y).mean()
    return float(np.abs(predictions @ w - y).mean() + uniform_error * penalty)


def _learn_afresh(model: Any, X: np.ndarray, y: np.ndarray, method: str) -> None:
    model.set_sample_weight(None)
    model.learn_anchor_weights(X, y, method=method)


def anchor_weights(libraries: Libraries, repeats: int) -> dict[str, dict]:
    """The whole `learn_anchor_weights` call: diabetes, 300 anchors, 142 rows, a decision tree."""
    X, y, X_val, y_val = _split(datasets.load_diabetes, 300)
    models = _fitted(libraries, REGRESSOR, DecisionTreeRegressor(random_state=0), X, y)
    predictions = models["adaprl"].predict_samples(X_val)
    results = {}
    for method in OPTIMISED:
        calls: dict[str, Callable] = {
            label: partial(_learn_afresh, model, X_val, y_val, method)
            for label, model in models.items()
        }
        seconds = _best_seconds(calls, repeats)
        objective = {
            label: _objective(predictions, y_val, model.sample_weight_, method)
            for label, model in models.items()
        }
        objective["percent_worse"] = 100 * (objective["adaprl"] / objective["pdll"] - 1)
        results[method] = {"seconds": seconds, "objective": objective}
    return results


def _fit_afresh(model: Any, X: np.ndarray, y: np.ndarray) -> None:
    """Refitting would time how each package lets go of its previous forest too."""
    clone(model).fit(X, y)


def fit_and_predict(libraries: Libraries, repeats: int) -> dict[str, dict]:
    """Seconds to fit on all pairs of 100 rows, and to predict the table's other rows."""
    cases = {
        "regressor, default": (REGRESSOR, None),
        "regressor, tree": (REGRESSOR, DecisionTreeRegressor()),
        "regressor, ridge": (REGRESSOR, Ridge()),
        "classifier, default": (CLASSIFIER, None),
        "classifier, tree": (CLASSIFIER, DecisionTreeClassifier(class_weight="balanced")),
    }
    results = {}
    for case, (name, learner) in cases.items():
        loader = datasets.load_diabetes if name == REGRESSOR else datasets.load_breast_cancer
        X, y, X_test, _ = _split(loader, 100)
        models = _fitted(libraries, name, learner, X, y)
        fits: dict[str, Callable] = {k: partial(_fit_afresh, m, X, y) for k, m in models.items()}
        predicts: dict[str, Callable] = {k: partial(m.predict, X_test) for k, m in models.items()}
        results[case] = {
            "fit": _best_seconds(fits, repeats),
            "predict": _best_seconds(predicts, repeats),
        }
    return results


def _fit_and_predict_large(name: str, anchors: int) -> dict[str, float]:
    make = datasets.make_friedman1 if name == REGRESSOR else datasets.make_classification
    noise = {"noise": 1.0} if name == REGRESSOR else {"flip_y": 0.1}
    X, y = make(2 * MEMORY_ROWS, MEMORY_FEATURES, random_state=0, **noise)
    start = time.process_time()
    with threadpool_limits(1), parallel_config(backend="sequential"):
        model = getattr(adaprl.pdl, name)(max_anchors=anchors, random_state=0)
        model.fit(X[:MEMORY_ROWS], y[:MEMORY_ROWS])
        score = model.score(X[MEMORY_ROWS:], y[MEMORY_ROWS:])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_bytes = peak if sys.platform == "darwin" else 1024 * peak
    return {"peak_gb": peak_bytes / 1e9, "seconds": time.process_time() - start, "score": score}


def memory(anchors: int) -> dict[str, Any]:
    """Peak memory of a new process that fits 10,000 rows and predicts 10,000 others."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, mp_context=spawn, max_tasks_per_child=1) as pool:
        results = pool.map(_fit_and_predict_large, [REGRESSOR, CLASSIFIER], [anchors] * 2)
        return {"anchors": anchors, "regressor": next(results), "classifier": next(results)}


def main() -> None:
    sections = ("memory", "largest_difference", "anchor_weights", "fit_and_predict")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="fewest timings of each call")
    parser.add_argument("--only", choices=sections, help="measure this section alone")
    parser.add_argument("--anchors", type=int, default=500, help="anchors in the memory section")
    arguments = parser.parse_args()
    if min(arguments.repeats, arguments.anchors) < 1:
        parser.error("--repeats and --anchors must be at least 1")
    try:
        import pdll
    except ImportError:
        sys.exit("This benchmark needs pdll: pip install -e '.[pdll-benchmark]'")
    libraries = {"pdll": pdll, "adaprl": adaprl.pdl}
    packages = ("pdll", "adaprl", "scikit-learn", "scipy", "numpy")
    result: dict[str, Any] = {
        "versions": {package: version(package) for package in packages},
        "machine": platform.machine(),
        "repeats": arguments.repeats,
    }
    # Memory comes first, because a child process inherits its parent's peak.
    measurements: list[Callable] = [
        partial(memory, arguments.anchors),
        partial(agreement, libraries),
        partial(anchor_weights, libraries, arguments.repeats),
        partial(fit_and_predict, libraries, arguments.repeats),
    ]
    with threadpool_limits(1), parallel_config(backend="sequential"):
        for section, measure in zip(sections, measurements, strict=True):
            if arguments.only in (None, section):
                result[section] = measure()
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
