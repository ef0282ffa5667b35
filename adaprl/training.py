"""The one training loop: the paper's Algorithm 1 with early stopping, for a list of members.

A seed fixes the initial weights, the batch order and the dropout, so runs that share one repeat
much of each other's work. Here they share their batches and their auxiliary network, and small
networks are stacked.
"""

import io
import math
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from torch import nn

from adaprl.files import atomic_write
from adaprl.learners import Model, Single, Stack, may_stack, stack_size
from adaprl.network import NetworkBuilder, OnFeatures, Output
from adaprl.objective import Objective, StackedTerms, Step, WithLosses
from adaprl.pointwise import spread_weight
from adaprl.randomness import Stream, derive_generator, derive_seed
from adaprl.samples import Batch, DeviceSamples, Samples
from adaprl.schedule import Schedule
from adaprl.trainer import LIKELIHOOD, Run, Trainer

__all__ = ["Member", "Objective", "StackedTerms", "Step", "Trained", "train", "train_together"]

# A shorter stretch of training is cheaper to repeat than to save.
CHECKPOINT_SECONDS = 30.0
# For the weights of the networks that train at once: on a CPU, and as a share of a GPU's memory.
_MOST_BYTES, _MOST_OF_A_GPU = 2**30, 1 / 16
_COPIES_OF_WEIGHTS = 5  # the current and the best, the gradient, and two moments
T = TypeVar("T")


class Member(NamedTuple):
    """One run among several that train together."""

    objective: Objective
    schedule: Schedule
    checkpoint: Path | None = None
    on_epoch: Callable[[int, dict[str, float]], None] | None = None


class Trained(NamedTuple):
    """Both networks as they were after the best epoch, in evaluation mode."""

    main: nn.Module
    auxiliary: nn.Module | None
    best_epoch: int
    # Per epoch: each loss term, "validation", and an equal share of the members' time.
    history: list[dict[str, float]]


class DivergedError(ArithmeticError):
    """Training met a loss or a validation error that is not finite."""


def check_converged(history: list[dict[str, float]]) -> None:
    """Raise DivergedError if any epoch diverged, even one after the best."""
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
    stack: bool = False,
) -> Trained:
    """Train until the validation error stops falling, and restore the best weights.

    ``seed`` fixes the main network's initialisation, batch order and dropout whatever the
    objective, and torch's global random state is left as it was. If ``checkpoint`` exists,
    training goes on from it, with the result of a run that was never stopped. ``stack`` is as in
    `train_together`, and speeds up even one small network.
    """
    members = [Member(objective, schedule, checkpoint, on_epoch)]
    ((_, outcome),) = train_together(
        build, members, training, validation, seed=seed, device=device, stack=stack
    )
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


@torch.inference_mode(False)
@torch.enable_grad()
def train_together(
    build: NetworkBuilder,
    members: Sequence[Member],
    training: Samples,
    validation: Samples,
    *,
    seed: int,
    device: torch.device | str = "cpu",
    stack: bool = False,
) -> Iterator[tuple[int, Trained | Exception]]:
    """Train each member as `train` would, and yield its position and outcome when it ends.

    A member's result does not depend on the others beyond rounding, and one that diverges or
    raises ends alone. ``stack`` lets small networks be stacked. It needs a network that keeps the
    batch as the first dimension and never mixes samples.
    """
    setup = _Setup(build, training, validation, seed, torch.device(device), stack)
    numbered = list(enumerate(members))
    most = setup.most_members() if len(members) > 1 else 1
    for alike in _grouped(numbered, lambda x: x[1].schedule.batching):
        for some in _even_parts(alike, most):
            states = [_MemberState(position, member) for position, member in some]
            # Members that were stopped at different points cannot share their batches.
            for level in _grouped(states, _MemberState.resumes_at):
                yield from _Loop(setup, level).run()


def predict(
    network: nn.Module, samples: Samples, schedule: Schedule
) -> Iterator[tuple[Batch, Output]]:
    """Every sample's output, in order, batch by batch, on the network's device."""
    network.eval()
    device = next(network.parameters()).device
    size = schedule.evaluation_batch_size or schedule.batch_size
    for batch in DeviceSamples(samples, device).in_order(size):
        with torch.no_grad(), schedule.autocast(device):
            output = network(*batch.inputs)
        yield batch, output


class _Setup:
    """What all members share, and the networks that follow from it."""

    def __init__(
        self,
        build: NetworkBuilder,
        training: Samples,
        validation: Samples,
        seed: int,
        device: torch.device,
        stack: bool,
    ) -> None:
        self.build, self.seed, self.device, self.stack = build, seed, device, stack
        self.on_cpu = training
        self.training = DeviceSamples(training, device)
        self.validation = DeviceSamples(validation, device)

    def model(self, objective: Objective) -> Model:
        """A new network, the same for every call."""
        stream = self._stream("auxiliary" if objective is LIKELIHOOD else "main")
        with stream:
            network: Any = self.build(objective.gaussian)
        if objective.modules:
            with self._stream("losses"):  # so that dropout stays that of other objectives
                network = WithLosses(network, objective.modules, self.on_cpu)
        head = None
        if objective.has_variance_head:
            with self._stream("auxiliary"):
                head = network.variance_head().to(next(network.parameters()).dtype)
        return Model(network, head, stream).to(self.device)

    def most_members(self) -> int:
        """How many networks fit in memory at once."""
        with self._stream("main"):
            size = sum(x.size().numel() * x.dtype.itemsize for x in self.build(False).parameters())
        room: float = _MOST_BYTES
        if self.device.type == "cuda":
            room = _MOST_OF_A_GPU * torch.cuda.get_device_properties(self.device).total_memory
        return max(1, int(room / (_COPIES_OF_WEIGHTS * size)))

    def trainers(self, runs: list[Run], shares_batches: bool) -> list[Trainer]:
        """Stacks for the runs that can share one, and a learner each for the others."""

        def architecture(run: Run) -> Hashable:
            if not (self.stack and may_stack(run.objective, run.schedule, self.device)):
                return run
            objective, loss = run.objective, run.objective.needs_own_stack and run.loss_key()
            return objective.gaussian, objective.has_variance_head, run.schedule.monitor, loss

        trainers: list[Trainer] = []
        for alike in _grouped(runs, architecture):
            ordered = [run for same in _grouped(alike, Run.loss_key) for run in same]
            try:
                trainers += self._alike_trainers(ordered, shares_batches)
            except Exception as error:
                for run in alike:
                    run.error = error
        return trainers

    def _alike_trainers(self, runs: list[Run], shares_batches: bool) -> Iterator[Trainer]:
        objective, schedule, size = runs[0].objective, runs[0].schedule, 0
        model = self.model(objective)
        if self.stack and may_stack(objective, schedule, self.device):
            rows = min(schedule.batch_size, len(self.training))
            batch = self.training.batch(torch.arange(rows, device=self.training.rows_device))
            size = stack_size(model, batch.inputs)
        for number, some in enumerate(_even_parts(runs, size or 1)):
            model = self.model(objective) if number else model
            schedules = [run.schedule for run in some]
            learner = Stack(model, schedules) if size else Single(model, schedules[0], self.device)
            yield Trainer(learner, some, shares_batches)

    def _stream(self, purpose: str) -> Stream:
        return Stream(self.seed, purpose, self.device)


@dataclass(eq=False)
class _MemberState:
    """A member's history, its best weights and its checkpoint."""

    position: int
    member: Member
    history: list[dict[str, float]] = field(default_factory=list)
    best: list[Any] = field(default_factory=list)  # the weights of each of its `runs`
    runs: list[Run] = field(default_factory=list)  # the main network's, and any auxiliary one's
    saved: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        path = self.member.checkpoint
        if path and path.exists():
            try:
                self.saved = torch.load(path, map_location="cpu", weights_only=True)
                self.resumes_at()
            except MemoryError:
                raise
            except Exception:  # a damaged file fails in the zip, the unpickler or a look-up
                self.forget_checkpoint()

    def forget_checkpoint(self) -> None:
        name = self.member.checkpoint and self.member.checkpoint.name
        warnings.warn(f"{name} is damaged, so its run starts again.", stacklevel=2)
        self.saved, self.history, self.best = None, [], []

    def resumes_at(self) -> tuple[int, int]:
        """The epochs, and the batches of the next one, that its checkpoint has done."""
        return (len(self.saved["history"]), self.saved["batches"]) if self.saved else (0, 0)

    def restore(self) -> None:
        if self.saved:
            for run, state in zip(self.runs, self.saved["runs"], strict=True):
                run.load(state)
            self.history, self.best = self.saved["history"], self.saved["best"]

    def save(self, batches: int) -> None:
        if self.member.checkpoint:
            content, runs = io.BytesIO(), [run.state() for run in self.runs]
            state = {"history": self.history, "batches": batches, "best": self.best, "runs": runs}
            torch.save(state, content)
            atomic_write(self.member.checkpoint, content.getbuffer())

    def error(self) -> Exception | None:
        return next((run.error for run in self.runs if run.error), None)

    def best_epoch(self) -> int:
        """Counted from 1; 0 if no epoch has a finite error."""
        errors = [(x["validation"], number) for number, x in enumerate(self.history, start=1)]
        return min((pair for pair in errors if math.isfinite(pair[0])), default=(0.0, 0))[1]

    def has_ended(self) -> bool:
        schedule, epochs = self.member.schedule, len(self.history)
        diverged = bool(epochs) and not math.isfinite(self.history[-1]["validation"])
        stopped = epochs >= schedule.epochs or epochs - self.best_epoch() >= schedule.patience
        return diverged or stopped or self.error() is not None


class _Loop:
    """The epochs of members that take the same batches from the same point on."""

    def __init__(self, setup: _Setup, members: list[_MemberState]) -> None:
        self.setup, self.members, self.schedule = setup, members, members[0].member.schedule
        self._build()
        try:
            for member in members:
                if not member.error():
                    member.restore()
        except (torch.OutOfMemoryError, MemoryError):
            raise
        except Exception:  # a state that its loader refuses; the others may hold a part of it
            for member in members:
                member.forget_checkpoint()
            self._build()
        self.epoch, self.first_batch = members[0].resumes_at()
        for member in members:
            member.saved = None
        self.saved_at = time.monotonic()

    def run(self) -> Iterator[tuple[int, Trained | Exception]]:
        yield from self._remove_ended()
        while self.members:
            yield from self._train_epoch()
            yield from self._remove_ended()

    def _build(self) -> None:
        # An auxiliary network sees neither α nor the main network, so one serves a whole schedule.
        auxiliaries: dict[Schedule, Run] = {}
        for each in self.members:
            objective, schedule = each.member[:2]
            each.runs = [Run(objective, schedule)]
            if objective.has_second_network:
                each.runs.append(auxiliaries.setdefault(schedule, Run(LIKELIHOOD, schedule)))
                each.runs[0].auxiliary = each.runs[1]
        shared = len(self.members) > 1
        self.auxiliaries = self.setup.trainers(list(auxiliaries.values()), shared)
        self.mains = self.setup.trainers([each.runs[0] for each in self.members], shared)

    def _train_epoch(self) -> Iterator[tuple[int, Trained | Exception]]:
        setup, started = self.setup, _clocks()
        order = derive_generator(setup.seed, f"order/{self.epoch}")
        batches = self.schedule.batches(len(setup.training), order, setup.training.rows_device)
        for trainer in (*self.auxiliaries, *self.mains):
            trainer.learner.model.train()
            for run in () if self.first_batch else trainer.runs:
                run.generator.manual_seed(derive_seed(setup.seed, f"sampling/{self.epoch}"))
        for index in range(self.first_batch, len(batches)):
            if index > self.first_batch:
                self._save_if_due(index)
            batch = setup.training.batch(batches[index])
            # Algorithm 1's inner loop: the auxiliary networks first, and all on the same batch.
            for trainers in (self.auxiliaries, self.mains):
                for trainer in trainers:
                    trainer.step(batch, (self.epoch, index, len(batches)))
                if any(run.error for trainer in trainers for run in trainer.runs):
                    yield from self._remove_ended()
            if not self.members:
                return
        self._end_epoch(len(batches), started)

    def _end_epoch(self, batches: int, started: dict[str, float]) -> None:
        errors = self._validate()
        self._flush()
        times = {name: (now - started[name]) / len(self.members) for name, now in _clocks().items()}
        weights: dict[Run, Any] = {}
        for each in (each for each in self.members if not each.error()):
            terms = {name: x / batches for run in each.runs for name, x in run.totals.items()}
            each.history.append(terms | {"validation": errors[each.runs[0]]} | times)
            if each.best_epoch() == len(each.history):
                weights |= {run: run.weights() for run in each.runs if run not in weights}
                each.best = [weights[run] for run in each.runs]
        for run in (run for each in self.members for run in each.runs):
            run.totals = {}
        self.epoch, self.first_batch = self.epoch + 1, 0
        self._save_if_due(0)
        for each in self.members:
            if each.member.on_epoch and not each.error():
                each.member.on_epoch(len(each.history), each.history[-1])

    def _validate(self) -> dict[Run, float]:
        """Each main network's validation error."""
        size = self.schedule.evaluation_batch_size or self.schedule.batch_size
        if any(len(trainer.runs) > 1 for trainer in self.mains):
            size = min(size, 4 * self.schedule.batch_size)  # a stack was sized for its batches
        sums: dict[Trainer, list[torch.Tensor]] = {trainer: [] for trainer in self.mains}
        total_weight: Any = 0.0
        for trainer in self.mains:
            trainer.learner.model.eval()
        for batch in self.setup.validation.in_order(size):
            _, target, weight = batch
            total_weight += (
                target.numel() if weight is None else spread_weight(weight, target).sum()
            )
            for trainer in list(sums):
                try:
                    sums[trainer].append(trainer.errors(batch))
                except Exception as error:
                    trainer.fail(error)
                    del sums[trainer]
        if not total_weight > 0:
            raise ValueError("no validation sample has a positive weight")
        return {
            run: error / float(total_weight)
            for trainer, own in sums.items()
            for run, error in zip(
                trainer.runs, torch.stack(own).cpu().double().sum(0).tolist(), strict=True
            )
        }

    def _flush(self) -> None:
        for trainer in (*self.auxiliaries, *self.mains):
            trainer.flush()

    def _save_if_due(self, batches: int) -> None:
        if time.monotonic() - self.saved_at >= CHECKPOINT_SECONDS:
            self._flush()
            for each in self.members:
                if not each.error():
                    each.save(batches)
            self.saved_at = time.monotonic()

    def _remove_ended(self) -> Iterator[tuple[int, Trained | Exception]]:
        ended = [each for each in self.members if each.has_ended()]
        if not ended:
            return
        for each in ended:
            yield each.position, self._outcome(each)
        self.members = [each for each in self.members if each not in ended]
        wanted = {run for each in self.members for run in each.runs}
        for trainers in (self.auxiliaries, self.mains):
            for trainer in trainers:
                trainer.keep(wanted)
            trainers[:] = [trainer for trainer in trainers if trainer.runs]

    def _outcome(self, ended: _MemberState) -> Trained | Exception:
        if error := ended.error():
            return error
        if not ended.best_epoch():
            return DivergedError("training diverged: no epoch had a finite validation error")
        models = []
        for run, weights in zip(ended.runs, ended.best, strict=True):
            learner = run.trainer.learner
            is_own = isinstance(learner, Single) and run.objective is not LIKELIHOOD
            model = learner.model if is_own else self.setup.model(run.objective)
            models.append(learner.with_weights(weights, model))
        main, auxiliary = models[0].network, models[1].network if models[1:] else None
        if models[0].head is not None:
            auxiliary = OnFeatures(main, models[0].head).eval()
        return Trained(main, auxiliary, ended.best_epoch(), ended.history)


def _clocks() -> dict[str, float]:
    return {"seconds": time.perf_counter(), "processor_seconds": time.process_time()}


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _even_parts(items: list[T], most: int) -> list[list[T]]:
    """As few parts as hold at most `most` items each, of nearly equal lengths."""
    count = math.ceil(len(items) / most)
    return [items[k * len(items) // count : (k + 1) * len(items) // count] for k in range(count)]
