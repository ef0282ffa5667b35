"""Work out which runs a cell needs, given the validation errors known so far."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from benchmarks.core.dataset import TrainedDataset
from benchmarks.core.method import Stage
from benchmarks.core.protocol import LEADERBOARD, SCHEDULE_SETTINGS, Grid, TrainingProtocol, Values
from benchmarks.core.spec import TRAIN, RunSpec
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.tuning import FIRST_SEED, Choice, tune

# A run's validation error: None if it is not stored, and infinity if it failed.
Scores = Callable[[RunSpec], float | None]
# The settings that a protocol can depend on.
_VARIANT_KEYS = ("backbone", "horizon", "train_fraction", "repeat", "samples")


@dataclass(frozen=True)
class Cell:
    """One method on one problem: tuned on the first seed, then repeated on all."""

    dataset: TrainedDataset
    method: str
    variant: Values = field(default_factory=dict)  # such as a backbone and a horizon
    fixed: Values = field(default_factory=dict)  # loss settings that are not tuned
    change: Values = field(default_factory=dict)  # applied after tuning, such as label noise
    seeds: int | None = None  # if not the protocol's
    own_schedule: bool = False  # tune the schedule on this method, where others take L2's

    def __hash__(self) -> int:
        return hash((self.dataset, self.method, *self.variant.values(), *self.change.values()))


class Plan(NamedTuple):
    choice: Choice
    trials: list[RunSpec]
    runs: list[RunSpec]  # one per seed, once the choice is made
    later: list[RunSpec]  # placeholders for the runs that wait for the choice

    @property
    def needed(self) -> list[RunSpec]:
        return self.trials + self.runs


def plan(cell: Cell, options: StudyOptions, scores: Scores, memo: dict | None = None) -> Plan:
    """Return a cell's trials, its choice and its runs.

    All methods of a problem begin by tuning L2. While the scores stay the same, calls with the same
    `memo` do that once.
    """
    protocol, method = protocol_of(cell, options), options.catalog.method(cell.method)
    trial, tried = _spec_builder(cell.dataset, {**cell.variant, **protocol.tune_at}, options), []

    def error(so_far: str, values: Values) -> float | None:
        tried.append(trial(so_far, FIRST_SEED, values))
        return scores(tried[-1])

    first, *rest = (_resolve(x, cell, options) for x in method.stages(protocol, cell.own_schedule))
    memo, key = {} if memo is None else memo, (trial, repr(first))
    if key not in memo:
        memo[key] = tune([first], error), tried.copy()
    start, tried[:] = memo[key]
    choice = tune(rest, error, start)
    run = _spec_builder(cell.dataset, {**cell.variant, **cell.change}, options)
    count = 0 if choice.failed else seed_count(cell, options)
    # The tuning seed's winner was partly lucky, so equal trials are followed by fresh seeds.
    seeds = range(1, count + 1) if protocol.equal_trials else cell.dataset.splitting.seeds(count)
    runs = [run(method.name, seed, choice.values) for seed in seeds]
    if choice.is_open:
        return Plan(choice, tried[: choice.due], [], tried[choice.due :] + runs)
    return Plan(choice, tried, runs, [])


def own_grid(cell: Cell, options: StudyOptions) -> Grid:
    """Return the settings that a cell's last stage of tuning varies, with their values."""
    stages = options.catalog.method(cell.method).stages(
        protocol_of(cell, options), cell.own_schedule
    )
    return {key: x for key, x in _resolve(stages[-1], cell, options).grid.items() if len(x) > 1}


def protocol_of(cell: Cell, options: StudyOptions) -> TrainingProtocol:
    protocol = options.catalog.protocol(cell.dataset, options.profile, cell.variant)
    base, *added = cell.method.split("+")
    if protocol.alphas_on_other_bases and added and base != "l2":
        notes = (*protocol.reductions, "on L1 and Huber, α is tuned over three values")
        return replace(protocol, alphas=protocol.alphas_on_other_bases, reductions=notes)
    return protocol


def protocol_of_run(spec: RunSpec, options: StudyOptions) -> TrainingProtocol:
    """Return the protocol that a training run was planned under."""
    variant = {key: spec.settings[key] for key in _VARIANT_KEYS if key in spec.settings}
    if "repeat" in variant:  # no other protocol has this setting
        variant["protocol"] = LEADERBOARD
    return options.catalog.protocol(options.catalog.trained(spec.dataset), options.profile, variant)


def seed_count(cell: Cell, options: StudyOptions) -> int:
    protocol = protocol_of(cell, options)
    return options.seeds or cell.seeds or protocol.seeds_in.get(cell.method, protocol.seeds)


def build_spec(
    dataset: TrainedDataset,
    method: str,
    seed: int,
    variant: Values,
    loss: Values,
    options: StudyOptions,
) -> RunSpec:
    """Return a run's spec: the protocol's settings, then `--set`, `loss` and the variant."""
    return _spec_builder(dataset, variant, options)(method, seed, loss)


def _spec_builder(
    dataset: TrainedDataset, variant: Values, options: StudyOptions
) -> Callable[[str, int, Values], RunSpec]:
    """Return a function from a method, a seed and the loss's settings to a problem's spec.

    It builds and hashes each spec once, since every method of a problem asks for L2's trials.
    """
    problem = (dataset.name, repr(variant))
    if problem in options.spec_builders:
        return options.spec_builders[problem]
    usual = options.catalog.protocol(dataset, options.profile, variant).settings
    base, built = usual.as_values(), {}
    # Any schedule can be changed; a setting of another domain's model does not enter the id.
    base |= {k: x for k, x in options.overrides.items() if k in base or k in SCHEDULE_SETTINGS}

    def build(method: str, seed: int, loss: Values) -> RunSpec:
        name = (method, seed, repr(loss))  # as text, since 1 and 1.0 give different ids
        if name not in built:
            settings = {**base, **loss}
            settings |= {k: x for k, x in variant.items() if k in settings or k in vars(usual)}
            built[name] = RunSpec(dataset.name, dataset.version, TRAIN, method, seed, settings)
        return built[name]

    options.spec_builders[problem] = build
    return build


def _resolve(stage: Stage, cell: Cell, options: StudyOptions) -> Stage:
    """Put the user's and the cell's values into a stage's grid. Such a grid is never widened."""
    asked = {k: (x,) if k in SCHEDULE_SETTINGS else x for k, x in options.overrides.items()}
    asked |= {key: (value,) for key, value in {**cell.fixed, **cell.variant}.items()}
    grid = {key: asked.get(key, values) for key, values in stage.grid.items()}
    return Stage(stage.method, grid, stage.widens and next(iter(grid), None) not in asked)
