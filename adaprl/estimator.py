"""AdaPRL as a scikit-learn regressor."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from adaprl.checks import check_choice, check_range
from adaprl.columns import ColumnEncoder, as_frame, mean_and_deviation
from adaprl.loss import AdaPRLLoss
from adaprl.network import Regressor
from adaprl.rows import Rows, auto_batch_size
from adaprl.samples import TensorSamples
from adaprl.schedule import Schedule
from adaprl.tabular import TabularMLP
from adaprl.training import Objective, Step, Trained, train

_EVALUATION_BATCH = 4096
_PREDICTION_BATCH = 512  # in float64, more rows would leave the processor's cache


class AdaPRLRegressor(RegressorMixin, BaseEstimator):
    """An MLP trained on a pointwise loss plus the confidence-weighted loss over pairs of rows.

    X is an array, a sparse matrix, or a data frame of numbers, text and dates; values may be
    missing. Targets are standardised inside, so ``alpha``, ``threshold`` and ``huber_delta`` do not
    depend on their units. ``uncertainty=False`` gives PRL and, with ``alpha=0`` too, the plain
    ``base`` loss.

    Parameters
    ----------
    alpha : float, default=0.1
        The weight of the pairwise loss.
    base : {"l2", "l1", "huber"}, default="l2"
    uncertainty : bool, default=True
        Train the auxiliary network, whose σ weights the pairs and answers ``return_std``.
    auxiliary : {"network", "head"}, default="network"
        Where σ comes from: a second network, as in the paper, or a small head on the main
        network's features, which takes about half the training time.
    kind, threshold, sparsity, huber_delta
        As in :class:`adaprl.AdaPRLLoss`.
    hidden : sequence of int, default=(128, 64)
    embedding : int, default=8
        The width of each text column's embedding.
    dropout, learning_rate, weight_decay : float
        The optimiser is Adam.
    batch_size : int or "auto", default="auto"
        Pairs are formed within a batch. "auto" is 32 to 512, by the number of rows.
    max_epochs, patience : int
        Training stops ``patience`` epochs after the best one, whose weights are kept.
    monitor : {"mse", "mae"}, default="mse"
        The validation error that decides which epoch is best.
    validation_fraction : float, default=0.15
        The share of rows held out at random, unless ``fit`` is given ``X_val``. Where that is
        less than one row, the training error decides.
    device : str, default="cpu"
        Where to train. The fitted networks are on the CPU.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    encoder_ : ColumnEncoder
    network_, auxiliary_ : torch.nn.Module
        Both work in standard units. ``auxiliary_`` is None without ``uncertainty``.
    target_mean_, target_scale_ : ndarray, shaped like one row of y
    sigma_factor_ : ndarray, likewise
        Scales the auxiliary network's σ to the validation errors.
    best_epoch_ : int
    history_ : list of dict
        Each epoch's losses and validation error, in standard units.

    Examples
    --------
    >>> X = np.linspace(0, 1, 200)[:, None]
    >>> model = AdaPRLRegressor(random_state=0).fit(X, 1000 * X[:, 0])
    >>> mean, sigma = model.predict([[0.5]], return_std=True)
    >>> mean.round(-2)
    array([500.])
    """

    def __init__(
        self,
        alpha: float = 0.1,
        *,
        base: str = "l2",
        uncertainty: bool = True,
        auxiliary: str = "network",
        kind: str = "mae",
        threshold: float = 0.0,
        sparsity: float = 0.0,
        huber_delta: float = 1.0,
        hidden: Sequence[int] = (128, 64),
        embedding: int = 8,
        dropout: float = 0.0,
        learning_rate: float = 3e-3,
        weight_decay: float = 1e-4,
        batch_size: int | str = "auto",
        max_epochs: int = 200,
        patience: int = 10,
        monitor: str = "mse",
        validation_fraction: float = 0.15,
        device: str = "cpu",
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.base = base
        self.uncertainty = uncertainty
        self.auxiliary = auxiliary
        self.kind = kind
        self.threshold = threshold
        self.sparsity = sparsity
        self.huber_delta = huber_delta
        self.hidden = hidden
        self.embedding = embedding
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.monitor = monitor
        self.validation_fraction = validation_fraction
        self.device = device
        self.random_state = random_state

    @torch.inference_mode(False)  # this turns gradients on too, whatever mode the caller is in
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train on X and y, which is shaped (rows,) or (rows, targets).

        Weights apply to the pointwise loss, the likelihood and the validation error, and rows of
        weight 0 are dropped. Give ``X_val`` and ``y_val`` where rows are grouped or in time order.
        """
        self._check_parameters()
        objective, seed = self._objective(), self._seed()
        training = Rows.checked(as_frame(self, X, reset=True), y, sample_weight)
        if X_val is None and y_val is None:
            training, validation = training.split(self.validation_fraction, seed)
        elif X_val is None or y_val is None:
            raise ValueError("X_val and y_val must be given together")
        else:
            validation = Rows.checked(as_frame(self, X_val, reset=False), y_val, sample_weight_val)
            if validation.y.shape[1:] != training.y.shape[1:]:
                raise ValueError(f"y_val must have the targets of y; got {validation.y.shape}")

        samples, held_out = self.encode([training, validation])
        schedule, build = self.schedule(len(samples)), self.build_network
        trained = train(
            build, objective, samples, held_out, schedule, seed=seed, device=self.device, stack=True
        )
        return self.set_networks(trained, held_out)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the predictions and, with ``return_std``, their σ, both in the target's units."""
        mean = self._output(X, "network_", "prediction") * self.target_scale_ + self.target_mean_
        return (mean, self.predict_std(X)) if return_std else mean

    def predict_std(self, X: Any) -> np.ndarray:
        """Return σ alone, in the target's units."""
        variance = self._output(X, "auxiliary_", "variance")
        return np.sqrt(variance) * self.sigma_factor_ * self.target_scale_

    # The next four methods are the steps of `fit`, for a caller that trains on another loss.

    def encode(self, parts: Sequence[Rows]) -> list[TensorSamples]:
        """Fit the encoding of columns and target on the first part, and encode every part."""
        self.encoder_ = ColumnEncoder().fit_frame(parts[0].X)
        self.target_mean_, self.target_scale_ = map(np.asarray, mean_and_deviation(parts[0].y))
        return [self._samples(rows) for rows in parts]

    def build_network(self, gaussian: bool) -> nn.Module:
        """Build an untrained network for the encoded columns and targets."""
        trunk = TabularMLP(
            self.encoder_.cardinalities,
            self.encoder_.n_numbers,
            embedding=self.embedding,
            hidden=self.hidden,
            dropout=self.dropout,
        )
        targets = len(self.target_mean_) if self.target_mean_.ndim else None
        return Regressor(trunk, self.hidden[-1], gaussian, targets=targets)

    def schedule(self, rows: int) -> Schedule:
        """Return the training schedule for this many rows."""
        return Schedule(
            epochs=self.max_epochs,
            patience=self.patience,
            batch_size=auto_batch_size(rows) if self.batch_size == "auto" else int(self.batch_size),
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            monitor=self.monitor,
            evaluation_batch_size=_EVALUATION_BATCH,
        )

    def set_networks(self, trained: Trained, held_out: TensorSamples) -> Self:
        """Keep the trained networks, and calibrate σ on the held-out rows."""
        # In float64, a row's prediction does not depend on the rows that it is batched with.
        self.network_ = trained.main.cpu().double()
        self.auxiliary_ = None if trained.auxiliary is None else trained.auxiliary.cpu().double()
        self.best_epoch_, self.history_ = trained.best_epoch, trained.history
        self.sigma_factor_ = self._calibrate(held_out)
        return self

    def _output(self, X: Any, network: str, field: str) -> np.ndarray:
        check_is_fitted(self)
        if getattr(self, network) is None:
            raise ValueError("σ needs a model that was fitted with uncertainty=True")
        frame = as_frame(self, X, reset=False, numeric=not self.encoder_.cardinalities)
        return _run(getattr(self, network), self._inputs(frame, torch.float64), field)

    def _calibrate(self, rows: TensorSamples) -> np.ndarray:
        """Return the factor that fits σ to these rows; training errors understate new ones."""
        if self.auxiliary_ is None:
            return np.ones_like(self.target_scale_)
        inputs = rows.inputs[0], rows.inputs[1].double()
        errors = _run(self.network_, inputs, "prediction") - rows.target.numpy()
        ratios = errors**2 / _run(self.auxiliary_, inputs, "variance")
        weights = None if rows.weight is None else rows.weight.numpy()
        # As if one more row had a ratio of 1, so that a few lucky rows cannot shrink σ to nothing.
        total = len(rows) * np.average(ratios, axis=0, weights=weights) + 1
        return np.asarray(np.sqrt(total / (len(rows) + 1)))

    def _check_parameters(self) -> None:
        """Check the parameters that the loss and the schedule do not check themselves."""
        if not isinstance(self.hidden, Sequence) or not self.hidden:
            raise ValueError(f"hidden must list at least one layer's width; got {self.hidden!r}")
        counts: list[tuple[str, Any]] = [("hidden", width) for width in self.hidden]
        counts += [(name, getattr(self, name)) for name in ("embedding", "max_epochs", "patience")]
        if self.batch_size != "auto":
            counts.append(("batch_size", self.batch_size))
        for name, value in counts:
            if not isinstance(value, Integral) or value < 1:
                raise ValueError(f"{name} takes whole numbers from 1; got {value!r}")
        if self.uncertainty not in (True, False):
            raise ValueError(f"uncertainty must be True or False; got {self.uncertainty!r}")
        check_choice("auxiliary", self.auxiliary, ("network", "head"))
        check_range("dropout", self.dropout, below=1)
        check_range("validation_fraction", self.validation_fraction, below=1)

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            check_range("random_state", int(self.random_state))
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(np.iinfo(np.int32).max))

    def _objective(self) -> Objective:
        loss = AdaPRLLoss(
            self.alpha,
            self.base,
            self.kind,
            threshold=self.threshold,
            sparsity=self.sparsity,
            huber_delta=self.huber_delta,
        )

        def terms(step: Step) -> dict[str, Tensor]:
            loss.generator = step.generator
            return {"loss": loss(step.prediction, step.target, step.variance, weight=step.weight)}

        return Objective(terms, auxiliary=self.uncertainty, on_features=self.auxiliary == "head")

    def _inputs(self, frame: pd.DataFrame, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        codes, numbers = self.encoder_.encode(frame)
        return torch.tensor(codes), torch.tensor(numbers, dtype=dtype)

    def _samples(self, rows: Rows) -> TensorSamples:
        scale = np.where(self.target_scale_ > 0, self.target_scale_, np.inf)
        return TensorSamples(
            self._inputs(rows.X, torch.float32),
            torch.tensor((rows.y - self.target_mean_) / scale, dtype=torch.float32),
            None if rows.weight is None else torch.tensor(rows.weight, dtype=torch.float32),
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags


@torch.no_grad()
def _run(network: nn.Module, inputs: tuple[Tensor, ...], field: str) -> np.ndarray:
    batches = zip(*(tensor.split(_PREDICTION_BATCH) for tensor in inputs), strict=True)
    return torch.cat([getattr(network(*batch), field) for batch in batches]).double().numpy()
