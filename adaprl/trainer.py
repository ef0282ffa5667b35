"""One training step, and the validation error, for the runs that share a learner."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from adaprl.learners import Progress, Single, Stack
from adaprl.objective import HeadOutput, Objective, StackedTerms, Step
from adaprl.pointwise import residual, spread_weight
from adaprl.samples import Batch
from adaprl.schedule import Schedule
from adaprl.uncertainty import gaussian_nll


@dataclass(eq=False)
class Run:
    """One network in training. An auxiliary network is a run too, on the objective LIKELIHOOD."""

    objective: Objective
    schedule: Schedule
    auxiliary: "Run | None" = None
    generator: torch.Generator = field(default_factory=torch.Generator)
    totals: dict[str, float] = field(default_factory=dict)  # of each loss term, in this epoch
    variance: Tensor | None = None  # an auxiliary network's, for the current batch
    error: Exception | None = None
    trainer: "Trainer" = field(init=False)

    def weights(self) -> Any:
        return self.trainer.learner.weights(self.trainer.runs.index(self))

    def state(self) -> dict[str, Any]:
        learner = self.trainer.learner
        return learner.state(self.trainer.runs.index(self)) | {
            "stream": learner.model.stream.states,
            "generator": self.generator.get_state(),
            "totals": self.totals,
        }

    def load(self, state: dict[str, Any]) -> None:
        learner = self.trainer.learner
        learner.load(self.trainer.runs.index(self), state)
        learner.model.stream.states, self.totals = state["stream"], state["totals"]
        self.generator.set_state(state["generator"])

    def loss_key(self) -> Any:
        """Runs with equal keys have their losses computed in one call."""
        return self.objective.stacked.key if self.objective.stacked else self


def _likelihood(step: Step, stacked: bool = False) -> dict[str, Tensor]:
    assert step.own_variance is not None
    given = step.prediction, step.target, step.own_variance
    return {"likelihood": gaussian_nll(*given, weight=step.weight, stacked=stacked)}


LIKELIHOOD = Objective(
    _likelihood,
    gaussian=True,
    stacked=StackedTerms("likelihood", lambda step, _: _likelihood(step, stacked=True), {}),
)


class _LossGroup:
    """Neighbouring runs whose losses take one call."""

    def __init__(self, runs: list[Run], like: Tensor) -> None:
        self.runs, self.objective = runs, runs[0].objective
        self.totals: dict[str, Any] = defaultdict(float)
        own = [run.objective.stacked.weights for run in runs if run.objective.stacked]
        self.weights = {
            name: like.new_tensor([weights[name] for weights in own])
            for name in (own[0] if len(runs) > 1 else ())
        }

    def loss(self, step: Step) -> Tensor:
        """The sum of the runs' losses. The networks' outputs are end to end, as a stack's are."""
        count, terms = len(self.runs), {}
        if count > 1:
            step = step._replace(
                **{name: x.unflatten(0, (count, -1)) for name, x in _outputs(step).items()}
            )
        if self.objective.has_variance_head:
            assert step.variance is not None
            head = step._replace(prediction=step.prediction.detach(), own_variance=step.variance)
            terms = _likelihood(head, stacked=count > 1)
            step = step._replace(variance=step.variance.detach())
        if count > 1:
            assert self.objective.stacked is not None
            terms = self.objective.stacked.terms(step, self.weights) | terms
        else:
            terms = self.objective.terms(step) | terms
        for name, value in terms.items():
            self.totals[name] += value.detach()
        first, *rest = terms.values()
        return sum(rest, first).sum() if count > 1 else sum(rest, first)

    @contextmanager
    def failing_alone(self) -> Iterator[None]:
        """Keep an error as these runs' own."""
        try:
            yield
        except Exception as error:
            for run in self.runs:
                run.error = error

    def flush(self) -> None:
        """Hand each run its totals, which waits for the device, and the generator's state."""
        for name, totals in self.totals.items():
            for run, total in zip(self.runs, totals.flatten().tolist(), strict=True):
                run.totals[name] = run.totals.get(name, 0.0) + total
        self.totals.clear()
        for run in self.runs[1:]:
            run.generator.set_state(self.runs[0].generator.get_state())


class Trainer:
    """Steps a learner. An error in one run's loss is that run's alone, and is kept in `error`."""

    def __init__(self, learner: Single | Stack, runs: list[Run], shares_batches: bool) -> None:
        self.learner, self.runs, self.shares_batches = learner, runs, shares_batches
        for run in runs:
            run.trainer = self
        self._group()

    def step(self, batch: Batch, progress: Progress) -> None:
        try:
            self._step(batch, progress)
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        for run in self.runs:
            run.error = run.error or error

    @torch.no_grad()
    def errors(self, batch: Batch) -> Tensor:
        """Each run's weighted sum of squared or absolute errors, as its schedule monitors."""
        output, _ = self.learner.forward(batch.inputs)
        errors = residual(output.prediction.reshape(-1, *batch.target.shape), batch.target)
        errors = errors.square() if self.runs[0].schedule.monitor == "mse" else errors.abs()
        if batch.weight is not None:
            errors = errors * spread_weight(batch.weight, batch.target)
        return errors.flatten(1).sum(1)

    def flush(self) -> None:
        for group in self._groups:
            group.flush()

    def keep(self, wanted: set[Run]) -> None:
        """Drop every other run."""
        rows = [row for row, run in enumerate(self.runs) if run in wanted]
        if len(rows) < len(self.runs):
            self.flush()
            self.runs = [self.runs[row] for row in rows]
            if rows:
                assert isinstance(self.learner, Stack)
                self.learner.keep(rows)
                self._group()

    def _group(self) -> None:
        like = next(self.learner.model.parameters())
        self._groups = [_LossGroup(list(x), like) for _, x in groupby(self.runs, Run.loss_key)]

    def _step(self, batch: Batch, progress: Progress) -> None:
        whole = self._forward(batch)
        if self.runs[0].objective is LIKELIHOOD:
            assert whole.own_variance is not None
            variances = whole.own_variance.detach().chunk(len(self.runs))
            for run, variance in zip(self.runs, variances, strict=True):
                run.variance = variance

        losses = {}
        for group, step in zip(self._groups, self._split(whole), strict=True):
            with group.failing_alone():
                is_known = group.objective.stacked or not self.shares_batches
                losses[group] = group.loss(step if is_known else _copied(step))
        try:
            if losses:
                self.learner.update(list(losses.values()), progress)
        except Exception:
            if len(losses) == 1:
                raise
            # No weight has changed yet. Find the losses whose backward pass fails, and go on.
            outputs = [x for x in _outputs(whole).values() if x.requires_grad]
            for group, loss in losses.items():
                with group.failing_alone():
                    torch.autograd.grad(loss, outputs, retain_graph=True, allow_unused=True)
            if sound := [loss for group, loss in losses.items() if not group.runs[0].error]:
                self.learner.update(sound, progress)

    def _forward(self, batch: Batch) -> Step:
        output, variance = self.learner.forward(batch.inputs)
        network: Any = self.learner.model.network
        run = self.runs[0]
        step = Step(
            output.prediction,
            batch.target,
            batch.weight,
            output.features,
            variance,
            output.variance,
            run.generator,
            batch.inputs,
            network.by_name if run.objective.modules else {},
            last_weight=self.learner.last_weight() if run.objective.last_weight else None,
        )
        if isinstance(output, HeadOutput):
            offset, scale = output.units
            return step._replace(
                outputs=output.outputs, head_target=(batch.target - offset) / scale
            )
        return step

    def _split(self, whole: Step) -> list[Step]:
        """Each group's own part of the outputs, with its generator and its auxiliary variances."""
        parts: list[dict[str, Any]] = [{"generator": x.runs[0].generator} for x in self._groups]
        if len(parts) > 1:
            sizes = [len(whole.target) * len(group.runs) for group in self._groups]
            for name, values in _outputs(whole).items():
                for part, own in zip(parts, values.split(sizes), strict=True):
                    part[name] = own
        for part, group in zip(parts, self._groups, strict=True):
            if group.objective.has_second_network:
                part["variance"] = torch.cat([x.auxiliary.variance for x in group.runs])  # type: ignore[union-attr, misc]
        return [whole._replace(**part) for part in parts]


def _outputs(step: Step) -> dict[str, Tensor]:
    """The fields of a step that differ between the networks of a stack."""
    names = ("prediction", "features", "variance", "own_variance", "outputs")
    return {name: values for name in names if (values := getattr(step, name)) is not None}


def _copied(step: Step) -> Step:
    """The step with tensors of its own, since an unknown loss may change them in place."""
    batch = Batch(step.inputs, step.target, step.weight).map(torch.clone)
    outputs: Any = {name: x.clone() for name, x in _outputs(step).items()}
    return step._replace(**batch._asdict(), **outputs)
