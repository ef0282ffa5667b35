"""Classification by predicting whether a row shares its class with each anchor."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import entr
from sklearn.base import ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from adaprl.pdl import inputs
from adaprl.pdl.base import PairwiseEstimator
from adaprl.pdl.weights import ValidationLoss, row_shares


class ClassUncertainty(NamedTuple):
    """Per row, total = aleatoric (within each anchor) + epistemic (between the anchors)."""

    total: np.ndarray
    aleatoric: np.ndarray
    epistemic: np.ndarray


class PairwiseDifferenceClassifier(ClassifierMixin, PairwiseEstimator):
    """Learn g(a, b) = P(same class) from [a, b, a - b], and predict by way of anchors.

    A row's similarity to anchor i is (g(x, x_i) + g(x_i, x)) / 2.

    Parameters
    ----------
    estimator : classifier, default=None
        The base learner g, which is cloned; give it balanced class weights. None means
        `ExtraTreesClassifier(class_weight="balanced", n_jobs=-1)`.
    use_prior : bool or "auto", default="auto"
        True averages the anchors' posteriors, as the talk does. False normalises each class's
        mean similarity. See `decide_use_prior` for "auto".
    class_weight : dict, "balanced" or None, default=None
        Multiplies the predicted probabilities, which are then normalised. Weights on the training
        pairs would do little, since fully grown trees fit every pair whatever its weight.
    max_anchors, max_pairs, random_state, anchor_weighting, weighting_params, validation_fraction
        As for `PairwiseDifferenceRegressor`. Anchors and held-out rows are stratified.

    Attributes
    ----------
    estimator_, X_anchors_, sample_weight_ : as for the regressor
    y_anchors_ : ndarray of shape (n_anchors,), indices into `classes_`
    classes_, class_count_, prior_ : ndarrays of shape (n_classes_,)

    Examples
    --------
    >>> model = PairwiseDifferenceClassifier(random_state=0)
    >>> model.fit([[0], [1], [8], [9]], ["a", "a", "b", "b"]).predict([[0.5], [8.5]]).tolist()
    ['a', 'b']
    """

    _parameter_constraints: ClassVar[dict] = {
        **PairwiseEstimator._parameter_constraints,
        "use_prior": ["boolean", StrOptions({"auto"})],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        use_prior: bool | str = "auto",
        class_weight: dict | str | None = None,
        max_anchors: int | None = 500,
        max_pairs: int | str | None = "auto",
        random_state: Any = None,
        anchor_weighting: str | None = None,
        weighting_params: dict[str, Any] | None = None,
        validation_fraction: float = 0.3,
    ) -> None:
        self.estimator = estimator
        self.use_prior = use_prior
        self.class_weight = class_weight
        self.max_anchors = max_anchors
        self.max_pairs = max_pairs
        self.random_state = random_state
        self.anchor_weighting = anchor_weighting
        self.weighting_params = weighting_params
        self.validation_fraction = validation_fraction

    def decide_use_prior(self) -> bool:
        """Resolve `use_prior`.

        "auto" is True if a class has under 5 rows, and either there are two classes or the
        largest is at most twice the smallest.
        """
        if self.use_prior != "auto":
            return bool(self.use_prior)
        check_is_fitted(self)
        smallest, largest = self.class_count_.min(), self.class_count_.max()
        return bool(smallest < 5 and (self.n_classes_ == 2 or largest <= 2 * smallest))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable of `classes_` for each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities shaped (rows, classes), in the order of `classes_`."""
        X = inputs.rows(self, X)
        active, weight = self._active_anchors()
        use_prior = self.decide_use_prior()

        def probabilities(rows: np.ndarray) -> np.ndarray:
            similarity = self._by_anchor(rows, active)
            return class_probabilities(
                similarity, weight, self.y_anchors_[active], self.prior_, use_prior
            )

        result = self._in_chunks(X, len(active), probabilities)
        if self.class_weight_ is not None:
            # One row's worth of the prior, so that a large weight can lift a probability of zero.
            result = (result + self.prior_ / self.class_count_.sum()) * self.class_weight_
            result /= result.sum(axis=1, keepdims=True)
        # Classes that tie should tie exactly, not by the order of summation.
        return result.round(14)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict_similarity_samples(self, X: Any) -> np.ndarray:
        """Return the similarity to every anchor, whatever its weight, shaped (rows, anchors)."""
        return self._by_all_anchors(inputs.rows(self, X))

    def predict_proba_samples(self, X: Any) -> np.ndarray:
        """Return every anchor's posterior, shaped (rows, anchors, classes)."""
        return anchor_posteriors(self.predict_similarity_samples(X), self.y_anchors_, self.prior_)

    def score_difference(self, X: Any, y: Any) -> float:
        """Return the mean absolute error of the similarities between these rows and the anchors."""
        X, y = inputs.labelled_rows(self, X, y)
        same = y[:, None] == self.classes_[self.y_anchors_]
        return float(np.abs(self._by_all_anchors(X) - same).mean())

    def predict_uncertainty(self, X: Any, kind: str = "entropy") -> ClassUncertainty:
        """Split the "entropy" (in nats) or "variance" of the anchors' mean posterior."""
        if kind not in ("entropy", "variance"):
            raise ValueError(f"kind must be 'entropy' or 'variance'; got {kind!r}.")
        X = inputs.rows(self, X)
        active, weight = self._active_anchors()

        def spread(q: np.ndarray) -> np.ndarray:
            return (entr(q) if kind == "entropy" else q * (1 - q)).sum(axis=-1)

        def total_and_aleatoric(rows: np.ndarray) -> np.ndarray:
            similarity = self._by_anchor(rows, active)
            posteriors = anchor_posteriors(similarity, self.y_anchors_[active], self.prior_)
            return np.column_stack([spread(weight @ posteriors), spread(posteriors) @ weight])

        total, aleatoric = self._in_chunks(X, len(active), total_and_aleatoric).T.clip(min=0)
        return ClassUncertainty(total, aleatoric, (total - aleatoric).clip(min=0))

    def loop_violation(self, X: Any) -> np.ndarray:
        """Return the chance that g matches the classes in just two of (x, a), (a, b) and (b, x).

        No labelling allows that. The mean is over anchors a, b.
        """
        return self._mean_over_loops(
            X, lambda xa, ab, bx: xa * ab * (1 - bx) + xa * (1 - ab) * bx + (1 - xa) * ab * bx
        )

    def _by_anchor(self, rows: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        X_anchors = self.X_anchors_[anchors]
        forward = self._g_with_anchors(rows, X_anchors)
        return (forward + self._g_with_anchors(rows, X_anchors, anchor_first=True)) / 2

    def _default_learner(self) -> Any:
        return ExtraTreesClassifier(class_weight="balanced", n_jobs=-1)

    def _fit_targets(self, y: np.ndarray, weight: Any) -> np.ndarray:
        check_classification_targets(y)
        classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        if len(classes) < 2:
            raise ValueError("y needs two classes, but its rows of positive weight have one class.")
        class_weight = compute_class_weight(self.class_weight, classes=classes, y=y)
        if not np.all((class_weight > 0) & np.isfinite(class_weight)):
            raise ValueError(f"class_weight must be positive; got {self.class_weight}.")
        self.class_weight_ = None if self.class_weight is None else class_weight
        totals = np.bincount(codes, weight)
        self.classes_, self.n_classes_, self.class_count_ = classes, len(classes), counts
        self.prior_ = totals / totals.sum()
        return codes

    def _encode_targets(self, y: np.ndarray) -> np.ndarray:
        matches = y[:, None] == self.classes_
        unknown = y[~matches.any(axis=1)]
        if len(unknown):
            raise ValueError(f"y_val has a label that fit did not see: {unknown.tolist()[0]!r}.")
        return matches.argmax(axis=1)

    def _groups(self, y: np.ndarray) -> np.ndarray:
        return y

    def _pair_targets(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first == second).astype(int)

    def _pair_output(self, features: np.ndarray) -> np.ndarray:
        if not hasattr(self.estimator_, "predict_proba"):
            return np.clip(self.estimator_.predict(features), 0, 1)
        # A small sample of pairs may hold one label only, and so give one column.
        labels = self.estimator_.classes_
        last = self.estimator_.predict_proba(features)[:, -1]
        return last if labels[-1] == 1 else 1 - last

    def _start_weights(self) -> np.ndarray:
        return (self.prior_ / np.bincount(self.y_anchors_))[self.y_anchors_]

    def _validation_loss(self, X: np.ndarray, y: np.ndarray, weight: Any) -> ValidationLoss:
        return BrierScore(
            self._by_all_anchors(X),
            y,
            self.y_anchors_,
            self._start_weights(),
            self.prior_,
            self.decide_use_prior(),
            weight,
        )


class BrierScore:
    """Brier score of the class probabilities that `similarity`, shaped (rows, anchors), gives."""

    def __init__(
        self,
        similarity: np.ndarray,
        y: np.ndarray,
        anchor_classes: np.ndarray,
        start: np.ndarray,
        prior: np.ndarray,
        use_prior: bool,
        row_weight: np.ndarray | None = None,
    ) -> None:
        self.similarity = similarity
        self.truth = y[:, None] == np.arange(len(prior))
        self.prior = prior
        self.use_prior = use_prior
        self.shares = row_shares(len(y), row_weight)
        self.start = start
        self.groups = anchor_classes
        self.anchor_errors = self.shares @ np.abs(similarity - (y[:, None] == anchor_classes))

    def __call__(self, weights: np.ndarray, smoothing: float = 0.0) -> tuple[float, np.ndarray]:
        model = (self.similarity, weights, self.groups, self.prior, self.use_prior)
        error = class_probabilities(*model) - self.truth
        gradient = self._gradient(weights, upstream=2 * self.shares[:, None] * error)
        return self.shares @ np.square(error).sum(axis=1), gradient

    def _gradient(self, weights: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        """Differentiate sum(upstream * probabilities) in the weights, at fixed class totals."""
        if self.use_prior:
            by_class_sum = upstream - upstream @ _other_classes(self.prior).T
        else:
            same, mass = _class_sums(self.similarity, weights, self.groups, len(self.prior))
            means = _divide(same, mass)
            total = means.sum(axis=1, keepdims=True)
            centred = upstream - (upstream * _divide(means, total)).sum(axis=1, keepdims=True)
            by_class_sum = _divide(centred, total * mass)
        return (by_class_sum.T @ self.similarity)[self.groups, np.arange(len(weights))]


def _other_classes(prior: np.ndarray) -> np.ndarray:
    """Return a matrix whose row c is the prior given that the class is not c."""
    others = prior * (1 - np.eye(len(prior)))
    return others / others.sum(axis=1, keepdims=True)


def anchor_posteriors(
    similarity: np.ndarray, anchor_classes: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Return each anchor's posterior, shaped (rows, anchors, classes)."""
    posteriors = (1 - similarity)[:, :, None] * _other_classes(prior)[anchor_classes]
    posteriors[:, np.arange(len(anchor_classes)), anchor_classes] = similarity
    return posteriors


def _class_sums(
    similarity: np.ndarray, weights: np.ndarray, anchor_classes: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each class, the weighted sum of similarities and the sum of the weights."""
    by_class = weights[:, None] * (anchor_classes[:, None] == np.arange(n_classes))
    return similarity @ by_class, by_class.sum(axis=0)


def _divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)


def class_probabilities(
    similarity: np.ndarray,
    weights: np.ndarray,
    anchor_classes: np.ndarray,
    prior: np.ndarray,
    use_prior: bool,
) -> np.ndarray:
    """Average the anchors' posteriors, or else normalise each class's mean similarity."""
    same, mass = _class_sums(similarity, weights, anchor_classes, len(prior))
    if use_prior:
        # Rounding can put `same` a hair above `mass`.
        return same + np.maximum(mass - same, 0) @ _other_classes(prior)
    means = _divide(same, mass)
    total = means.sum(axis=1, keepdims=True)
    return np.where(total > 0, _divide(means, total), prior)
