"""The one training loop: the paper's Algorithm 1, with early stopping."""

import io
import math
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from adaprl.attachments import HeadOutput, ModuleBuilder, WithLosses
from adaprl.files import atomic_write
from adaprl.metrics import Metrics
from adaprl.network import NetworkBuilder, OnFeatures, Output
from adaprl.randomness import Stream, derive_generator
from adaprl.samples import Batch, Samples, in_order
from adaprl.schedule import Schedule
from adaprl.uncertainty import gaussian_nll

# A shorter stretch of training is cheaper to repeat than to save.
CHECKPOINT_SECONDS = 10.0


class Step(NamedTuple):
    """Everything that a loss may look at."""

    prediction: Tensor
    target: Tensor
    weight: Tensor | None
    features: Tensor | None  # the input of the main network's last layer
    variance: Tensor | None  # the auxiliary network's, detached
    own_variance: Tensor | None  # the main network's, if it is Gaussian
    generator: torch.Generator  # for any sampling, apart from the networks' streams
    inputs: tuple[Tensor, ...] = ()
    modules: Mapping[str, nn.Module] = {}  # as built from Objective.modules
    outputs: Tensor | None = None  # of the head that a module asked for: (*target.shape, outputs)
    head_target: Tensor | None = None  # the target in that head's units


@dataclass(frozen=True)
class Objective:
    """The main network's loss, as named terms that are summed."""

    terms: Callable[[Step], dict[str, Tensor]]
    auxiliary: bool = False  # train a second network for Step.variance
    gaussian: bool = False  # the main network predicts a variance too
    modules: Mapping[str, ModuleBuilder] = field(default_factory=dict)  # trained with it
    on_features: bool = False  # the second network is only the main one's `variance_head()`


class Trained(NamedTuple):
    """Both networks as they were after the best epoch, in evaluation mode."""

    main: nn.Module
    auxiliary: nn.Module | None
    best_epoch: int
    history: list[dict[str, float]]  # per epoch: each loss term, "validation" and the times


class DivergedError(ArithmeticError):
    """Training met a loss or a validation error that is not finite."""


def check_converged(history: list[dict[str, float]]) -> None:
    """`train` returns the weights from before a divergence, which a comparison must not count."""
    for number, epoch in enumerate(history, start=1):
        if broken := [name for name, value in epoch.items() if not math.isfinite(value)]:
            raise DivergedError(f"training diverged: {broken[0]} is not finite in epoch {number}")


def train(
    build: NetworkBuilder,
    objective: Objective,
    training: Samples,
    validation: Samples,
    schedule: Schedule,
    *,
    seed: int,
    device: torch.device | str = "cpu",
    checkpoint: Path | None = None,
    on_epoch: Callable[[int, dict[str, float]], None] | None = None,
) -> Trained:
    """Train until the validation error stops falling, and restore the best weights.

    ``seed`` fixes the main network's initialisation, batch order and dropout whatever the
    objective, and torch's global random state is left as it was. If ``checkpoint`` exists,
    training goes on from it, with the result of a run that was never stopped.
    """
    device = torch.device(device)

    def build_main(gaussian: bool) -> nn.Module:
        network = build(gaussian)
        if not objective.modules:
            return network
        with Stream(seed, "losses", device):  # the network's dropout stays that of other methods
            return WithLosses(network, objective.modules, training)

    def untrained() -> list[_Learner]:
        stream = Stream(seed, "main", device)
        main = _Learner(build_main, objective.gaussian, schedule, stream, device)
        if not objective.auxiliary:
            return [main]
        source: Any = main.network
        second = (lambda _: source.variance_head()) if objective.on_features else build
        return [main, _Learner(second, True, schedule, Stream(seed, "auxiliary", device), device)]

    learners, history = untrained(), []
    if checkpoint and checkpoint.exists():
        try:
            history = _restore(checkpoint, learners)
        except (torch.OutOfMemoryError, MemoryError):
            raise
        except Exception:  # a damaged file fails in the zip, the unpickler or any state's loader
            warnings.warn(f"{checkpoint.name} is damaged, so its run starts again.", stacklevel=2)
            learners = untrained()
    main, auxiliary = learners[0], learners[1] if objective.auxiliary else None

    saved_at = time.monotonic()
    while not _finished(history, schedule):
        epoch, started = len(history), _clocks()
        batches = schedule.batches(len(training), derive_generator(seed, f"order/{epoch}"))
        sampling = derive_generator(seed, f"sampling/{epoch}")
        totals: dict[str, Any] = defaultdict(float)
        for index, rows in enumerate(batches):
            batch = training.batch(rows).to(device)
            rate = schedule.rate(epoch, index, len(batches))
            for name, value in _step(main, auxiliary, objective, batch, rate, sampling).items():
                totals[name] += value.detach()

        summary = {name: float(total) / len(batches) for name, total in totals.items()}
        summary["validation"] = _validation_error(main.network, validation, schedule)
        history.append(summary | {name: now - started[name] for name, now in _clocks().items()})
        if _best_epoch(history) == len(history):
            for learner in learners:
                learner.keep_as_best()
        if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            _save(checkpoint, learners, history)
            saved_at = time.monotonic()
        if on_epoch:
            on_epoch(len(history), history[-1])

    if not _best_epoch(history):
        raise DivergedError("training diverged: no epoch had a finite validation error")
    best, spread = main.best(), auxiliary.best() if auxiliary else None
    if spread is not None and objective.on_features:
        spread = OnFeatures(best, spread).eval()
    return Trained(best, spread, _best_epoch(history), history)


def predict(
    network: nn.Module, samples: Samples, schedule: Schedule
) -> Iterator[tuple[Batch, Output]]:
    """Every sample's output, in order, batch by batch, on the network's device."""
    network.eval()
    device = next(network.parameters()).device
    for batch in in_order(samples, schedule.evaluation_batch_size or schedule.batch_size):
        batch = batch.to(device)
        with torch.no_grad(), schedule.autocast(device):
            output = network(*batch.inputs)
        yield batch, output


def _step(
    main: "_Learner",
    auxiliary: "_Learner | None",
    objective: Objective,
    batch: Batch,
    rate: float,
    sampling: torch.Generator,
) -> dict[str, Tensor]:
    """Algorithm 1's inner loop: both networks learn from the same batch."""
    variance, logged, output = None, {}, None
    if auxiliary:
        if objective.on_features:
            output = main.forward(*batch.inputs)
            mean = output.prediction.detach()
            variance = auxiliary.forward(output.features, *batch.inputs)
        else:
            mean, variance, _ = auxiliary.forward(*batch.inputs)[:3]
        logged["likelihood"] = gaussian_nll(mean, batch.target, variance, weight=batch.weight)
        auxiliary.update(logged.values(), rate)
        variance = variance.detach()

    output = output or main.forward(*batch.inputs)
    prediction, own_variance, features = output[:3]
    step = Step(prediction, batch.target, batch.weight, features, variance, own_variance, sampling)
    step = step._replace(inputs=batch.inputs, modules=getattr(main.network, "by_name", {}))
    if isinstance(output, HeadOutput):
        offset, scale = output.units
        step = step._replace(outputs=output.outputs, head_target=(batch.target - offset) / scale)
    terms = objective.terms(step)
    main.update(terms.values(), rate)
    return terms | logged


class _Learner:
    """A network with its own optimiser and random stream."""

    def __init__(
        self,
        build: NetworkBuilder,
        gaussian: bool,
        schedule: Schedule,
        stream: Stream,
        device: torch.device,
    ) -> None:
        with stream:
            self.network = build(gaussian).to(device)
        self.optimizer = schedule.build_optimizer(self.network.parameters(), device)
        self.scaler = torch.amp.GradScaler(device.type, enabled=schedule.precision == "float16")
        self.schedule, self.stream, self.device = schedule, stream, device
        self.best_weights: dict[str, Tensor] = {}

    def forward(self, *inputs: Tensor) -> Any:
        if not self.network.training:
            self.network.train()
        with self.stream, self.schedule.autocast(self.device):
            return self.network(*inputs)

    def update(self, terms: Iterable[Tensor], rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.zero_grad()
        first, *rest = terms
        self.scaler.scale(sum(rest, first)).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def keep_as_best(self) -> None:
        weights = self.network.state_dict()
        self.best_weights = {name: value.to("cpu", copy=True) for name, value in weights.items()}

    def best(self) -> nn.Module:
        self.network.load_state_dict(self.best_weights)
        self.network.zero_grad()
        return self.network.eval()

    def state(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._stateful().items()}
        return parts | {"stream": self.stream.states, "best": self.best_weights}

    def load(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful().items():
            part.load_state_dict(state[name])
        self.stream.states, self.best_weights = state["stream"], state["best"]

    def _stateful(self) -> dict[str, Any]:
        return {"network": self.network, "optimizer": self.optimizer, "scaler": self.scaler}


def _validation_error(network: nn.Module, validation: Samples, schedule: Schedule) -> float:
    metrics = Metrics(ranks=False)
    for batch, output in predict(network, validation, schedule):
        metrics.add(output.prediction, batch.target, batch.weight)
    error = metrics.result()[schedule.monitor]
    assert error is not None
    return error


def _clocks() -> dict[str, float]:
    return {"seconds": time.perf_counter(), "processor_seconds": time.process_time()}


def _best_epoch(history: list[dict[str, float]]) -> int:
    """Counted from 1; 0 if no epoch has a finite error."""
    errors = [(epoch["validation"], number) for number, epoch in enumerate(history, start=1)]
    return min((pair for pair in errors if math.isfinite(pair[0])), default=(0.0, 0))[1]


def _finished(history: list[dict[str, float]], schedule: Schedule) -> bool:
    waited = len(history) - _best_epoch(history)
    return len(history) >= schedule.epochs or waited >= schedule.patience


def _save(path: Path, learners: list[_Learner], history: list[dict[str, float]]) -> None:
    content = io.BytesIO()
    torch.save({"learners": [each.state() for each in learners], "history": history}, content)
    atomic_write(path, content.getbuffer())


def _restore(path: Path, learners: list[_Learner]) -> list[dict[str, float]]:
    saved = torch.load(path, map_location="cpu", weights_only=True)
    for learner, state in zip(learners, saved["learners"], strict=True):
        learner.load(state)
    return saved["history"]
