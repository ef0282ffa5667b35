"""The base class of the pairwise regressor and classifier: pairs, anchors and their weights."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from adaprl.pdl import inputs, pairs, weights
from adaprl.pdl.weights import ValidationLoss


class PairwiseEstimator(MetaEstimatorMixin, BaseEstimator, ABC):
    """A base learner g fitted on pairs of rows, and the anchors that new rows are paired with."""

    _parameter_constraints: ClassVar[dict] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "max_anchors": [Interval(Integral, 1, None, closed="left"), None],
        "max_pairs": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"}), None],
        "random_state": ["random_state"],
        "anchor_weighting": [str, None],
        "weighting_params": [dict, None],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
    }

    @abstractmethod
    def _default_learner(self) -> Any:
        """Return the base learner that `estimator=None` stands for."""

    @abstractmethod
    def _groups(self, y: np.ndarray) -> np.ndarray:
        """Return the stratum of each numeric target."""

    @abstractmethod
    def _pair_targets(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the targets that g learns for pairs of rows with these numeric targets."""

    @abstractmethod
    def _pair_output(self, features: np.ndarray) -> np.ndarray:
        """Return the value of g for each row of pair features."""

    @abstractmethod
    def _by_anchor(self, rows: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """Return each anchor's prediction or similarity, shaped (rows, anchors)."""

    @abstractmethod
    def _start_weights(self) -> np.ndarray:
        """Return the anchor weights from which learning starts."""

    @abstractmethod
    def _validation_loss(self, X: np.ndarray, y: np.ndarray, weight: Any) -> ValidationLoss:
        """Return the loss on these rows as a function of the anchor weights."""

    def _fit_targets(self, y: np.ndarray, weight: Any) -> np.ndarray:
        """Return numeric targets for the training rows. A classifier learns its classes here."""
        return y

    def _encode_targets(self, y: np.ndarray) -> np.ndarray:
        """Return the numeric targets of validation rows."""
        return y

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the base learner on pairs of rows, and keep the anchors.

        A pair weighs the product of its rows' `sample_weight`, and an anchor its own.
        Rows of weight zero are dropped.
        """
        self._validate_params()
        options = self.weighting_params or {}
        if self.anchor_weighting is not None:
            weights.check_method(self.anchor_weighting, options, "anchor_weighting")
        X, y, weight = inputs.training_data(self, X, y, sample_weight)
        y = self._fit_targets(y, weight)
        seed = check_random_state(self.random_state).randint(np.iinfo(np.int32).max)
        rng = np.random.default_rng(seed)

        holds_out = self.anchor_weighting not in (None, weights.CLUSTERING)
        train = self._training_rows(y, rng) if holds_out else np.ones(len(y), dtype=bool)
        anchors = np.flatnonzero(train)[self._choose_anchors(y[train], rng)]
        self.estimator_ = self._new_learner(seed)
        self._fit_pairs(X[train], y[train], inputs.take(weight, train), rng)
        self.X_anchors_, self.y_anchors_ = X[anchors], y[anchors]
        self.sample_weight_ = None if weight is None else weight[anchors] / weight[anchors].sum()

        if holds_out:
            loss = self._validation_loss(X[~train], y[~train], inputs.take(weight, ~train))
            self.sample_weight_ = weights.learn_weights(
                loss, self.X_anchors_, self.anchor_weighting, **options
            )
        elif self.anchor_weighting == weights.CLUSTERING:
            self.learn_anchor_weights(method=weights.CLUSTERING)
        return self

    def _training_rows(self, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size = len(y) - max(1, round(self.validation_fraction * len(y)))
        train = np.zeros(len(y), dtype=bool)
        train[pairs.stratified_subset(self._groups(y), size, rng)] = True
        if train.all():
            raise ValueError(
                f"anchor_weighting needs rows to hold out, and n_samples={len(y)} leaves none."
            )
        return train

    def _choose_anchors(self, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size = self.max_anchors or len(y)
        anchors = pairs.stratified_subset(self._groups(y), size, rng)
        if len(anchors) > size:
            raise ValueError(f"max_anchors={size} is fewer than the {len(anchors)} classes.")
        return anchors

    def _new_learner(self, seed: int) -> Any:
        learner = self._default_learner() if self.estimator is None else clone(self.estimator)
        if self.random_state is not None:
            for name, value in learner.get_params().items():
                if name.rpartition("__")[2] == "random_state" and value is None:
                    learner.set_params(**{name: seed})
        return learner

    def _fit_pairs(
        self, X: np.ndarray, y: np.ndarray, weight: np.ndarray | None, rng: np.random.Generator
    ) -> None:
        learner = self.estimator_
        if weight is not None and not has_fit_parameter(learner, "sample_weight"):
            raise ValueError(
                "sample_weight needs an estimator whose fit takes it; "
                f"{type(learner).__name__}'s does not."
            )
        first, second = pairs.choose_pairs(len(X), X.shape[1], self.max_pairs, rng)
        features = pairs.indexed_pair_features(X, first, second, pairs.feature_dtype(learner))
        extra = {} if weight is None else {"sample_weight": weight[first] * weight[second]}
        learner.fit(features, self._pair_targets(y[first], y[second]), **extra)

    def learn_anchor_weights(
        self,
        X_val: Any = None,
        y_val: Any = None,
        X_test: Any = None,
        method: str = "L2",
        enable_warnings: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Learn `sample_weight_` on rows that `fit` has not seen.

        `method` is one of `WEIGHTING_METHODS`; "KMeansClusterCenters" needs no rows. The methods
        that optimise take `l1_lambda`, `l2_lambda`, `kld_lambda` and `penalty_form`. `X_test` is
        accepted for compatibility with pdll and never read. `enable_warnings` governs the warnings
        that the validation rows are the anchors themselves, or that their loss has risen.
        """
        check_is_fitted(self)
        weights.check_method(method, kwargs)
        if method == weights.CLUSTERING:
            self.sample_weight_ = weights.cluster_weights(
                self.X_anchors_, self._groups(self.y_anchors_), self._start_weights()
            )
            return self
        if X_val is None or y_val is None:
            raise ValueError(f"The method {method} needs X_val and y_val.")
        X, y = inputs.labelled_rows(self, X_val, y_val)
        if enable_warnings and set(map(bytes, X)) <= set(map(bytes, self.X_anchors_)):
            warnings.warn("Every row of X_val is an anchor; use held-out rows.", stacklevel=2)
        loss = self._validation_loss(X, self._encode_targets(y), None)
        self.sample_weight_ = weights.learn_weights(loss, self.X_anchors_, method, **kwargs)
        before, after = loss(loss.start)[0], loss(self.sample_weight_)[0]
        if enable_warnings and after > before and not np.isclose(after, before):
            message = f"{method} raised the validation loss from {before:.4g} to {after:.4g}."
            warnings.warn(message, stacklevel=2)
        return self

    def set_sample_weight(self, sample_weight: Any) -> Self:
        """Set one weight per anchor, on any scale, or None for equal weights."""
        check_is_fitted(self)
        self.sample_weight_ = inputs.check_weights(sample_weight, len(self.X_anchors_), "anchor")
        return self

    def _active_anchors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the anchors that have weight, and those weights with a sum of 1."""
        given = self.sample_weight_
        weight = np.ones(len(self.X_anchors_)) if given is None else np.asarray(given)
        active = np.flatnonzero(weight)
        return active, weight[active] / weight.sum()

    def _g(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Evaluate g on rows whose leading axes broadcast. The result has those axes."""
        features = pairs.pair_features(first, second, pairs.feature_dtype(self.estimator_))
        output = np.asarray(self._pair_output(features), dtype=float)
        return output.reshape(np.broadcast_shapes(first.shape, second.shape)[:-1])

    def _g_with_anchors(
        self, rows: np.ndarray, anchors: np.ndarray, anchor_first: bool = False
    ) -> np.ndarray:
        """Return g(row, anchor), or g(anchor, row), shaped (rows, anchors)."""
        if len(rows) * len(anchors) >= pairs.COMPILED_FROM_PAIRS:
            from adaprl.pdl import ensembles  # imports numba

            if ensembles.supports(self.estimator_):
                return ensembles.predict_pairs(self.estimator_, rows, anchors, anchor_first)
        blocks = (rows[chunk, None] for chunk in pairs.chunks(len(rows), 3 * anchors.size))
        return np.concatenate(
            [self._g(anchors, x) if anchor_first else self._g(x, anchors) for x in blocks]
        )

    def _in_chunks(
        self, X: np.ndarray, n_anchors: int, compute: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Apply `compute` to as many rows at a time as can be paired with the anchors."""
        # A pair takes at most a value per class, and a few temporary ones.
        per_row = n_anchors * (8 + getattr(self, "n_classes_", 1)) + 6 * X.shape[1]
        return np.concatenate([compute(X[chunk]) for chunk in pairs.chunks(len(X), per_row)])

    def _by_all_anchors(self, X: np.ndarray) -> np.ndarray:
        anchors = np.arange(len(self.X_anchors_))
        return self._in_chunks(X, len(anchors), lambda rows: self._by_anchor(rows, anchors))

    def _mean_over_loops(self, X: Any, score: Callable[..., np.ndarray]) -> np.ndarray:
        """Average score(g(x, a), g(a, b), g(b, x)) over neighbours a, b in a ring of anchors."""
        X = inputs.rows(self, X)
        active, weight = self._active_anchors()
        # Shuffled, or sorted training data would make every b resemble its a.
        order = np.random.default_rng(0).permutation(len(active))
        a, b = self.X_anchors_[active[order]], self.X_anchors_[active[np.roll(order, 1)]]
        loop_weight = weight[order] + weight[np.roll(order, 1)]
        between = self._g(a, b)

        def mean_score(rows: np.ndarray) -> np.ndarray:
            to_a, from_b = self._g_with_anchors(rows, a), self._g_with_anchors(rows, b, True)
            scores = score(to_a, between, from_b)
            return np.average(scores, axis=1, weights=loop_weight)

        return self._in_chunks(X, len(active), mean_score)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "X_anchors_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        learner = self._default_learner() if self.estimator is None else self.estimator
        tags.input_tags.allow_nan = get_tags(learner).input_tags.allow_nan
        return tags
