"""Encoding, the three perturbations, and the industrial features."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from adaprl.samples import TensorSamples
from benchmarks import industrial, recsys
from benchmarks.common.categorical import UNSEEN, encode, quantile_bins
from benchmarks.core.dataset import Context, Files
from benchmarks.industrial import history_features
from benchmarks.recsys import KUAIREC_SAMPLE, MOVIELENS

CODES = torch.arange(2000)[:, None].repeat(1, 10)
SAMPLES = TensorSamples((CODES,), torch.arange(2000.0))
SETTINGS = MOVIELENS.protocol("smoke").settings


def test_unseen_ids_get_the_reserved_code_and_a_finite_prediction():
    users, items = np.array([1, 2, 3, 2, 99]), np.array([10, 11, 12, 12, 500])
    table = encode([users, items], np.ones(5), [np.arange(3), np.array([3]), np.array([4])])
    assert [part.inputs[0].tolist() for part in table.parts[1:]] == [[[2, 3]], [[UNSEEN, UNSEEN]]]
    network = table.problem(SETTINGS).build(False)
    assert network(*table.parts[2].inputs).prediction.isfinite().all()


def test_bin_edges_come_from_the_training_rows():
    values = np.array([1, 2, 3, 4, 1000, 2000])
    assert quantile_bins(values, np.arange(4), 2).tolist() == [0, 0, 1, 1, 1, 1]


def test_the_split_and_the_fingerprint_ignore_the_files_order(generated_dir, tmp_path):
    ratings = shutil.copytree(generated_dir / "ml-1m", tmp_path / "ml-1m") / "ratings.dat"
    lines = ratings.read_text().splitlines()
    original = MOVIELENS.count(SETTINGS, Files(generated_dir, tmp_path))
    ratings.write_text("\n".join(reversed(lines)) + "\n")
    assert MOVIELENS.count(SETTINGS, Files(tmp_path, tmp_path, "a")) == original
    ratings.write_text("\n".join(lines[1:]) + "\n")
    changed = MOVIELENS.count(SETTINGS, Files(tmp_path, tmp_path, "b"))
    assert changed.fingerprint != original.fingerprint


def test_noise_touches_only_the_training_labels(generated_dir, tmp_path):
    files = Files(generated_dir, tmp_path)
    clean, noisy = (
        MOVIELENS.problem(replace(SETTINGS, label_noise=level), 0, Context(files))
        for level in (0.0, 0.6)
    )
    added = noisy.training.target - clean.training.target
    assert added.std() / clean.training.target.std() == pytest.approx(0.6, rel=0.06)
    assert torch.equal(noisy.training.inputs[0], clean.training.inputs[0])
    assert torch.equal(noisy.validation.target, clean.validation.target)
    assert torch.equal(noisy.test.target, clean.test.target)


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_corruption_shuffles_the_stated_share_of_cells(share):
    damaged = recsys.corrupt(SAMPLES, share, seed=0)
    copies = damaged.inputs[0].view(5, 2000, 10)
    changed = copies != CODES
    assert changed.any(dim=1).sum(dim=0).tolist() == [1] * 10  # each column is hit in one copy
    assert changed.any(dim=1).sum(dim=1).tolist() == [2] * 5
    assert all(share * 2000 - 5 <= rows <= share * 2000 for rows in changed.any(dim=2).sum(dim=1))
    assert (copies.sort(dim=1).values == CODES).all()
    assert (damaged.target.view(5, 2000) == SAMPLES.target).all()
    assert torch.equal(SAMPLES.inputs[0][:, 0], torch.arange(2000))


def test_smaller_fractions_are_subsets_of_larger_ones():
    small, large = (recsys.take_fraction(SAMPLES, share, seed=3) for share in (0.1, 0.5))
    assert (len(small), len(large)) == (200, 1000)
    assert set(small.target.tolist()) < set(large.target.tolist())
    assert torch.equal(small.inputs[0][:, 0].float(), small.target)


def test_a_households_features_know_nothing_of_the_day_itself_or_later():
    random = np.random.default_rng(0)
    spend = random.random((3, 50)) * (random.random((3, 50)) < 0.3)
    changed = spend.copy()
    changed[:, 40:] += 5
    before, after = (np.stack(history_features(x, x > 0, x, x)) for x in (spend, changed))
    np.testing.assert_array_equal(before[..., :41], after[..., :41])
    last = np.flatnonzero(spend[0, :40])[-1]
    expected = [40 - last, spend[0, last], spend[0, 39], spend[0, 33:40].sum()]
    assert before[:4, 0, 40] == pytest.approx(expected)


def test_origins_train_on_earlier_days_and_their_test_periods_do_not_overlap(monkeypatch):
    days = np.arange(365).repeat(2)
    history = industrial.History(364 - days, np.arange(730) % 2 == 0, [days], [], days)
    monkeypatch.setattr(industrial, "_history", lambda: history)
    tested = []
    for origin in range(13):
        training, validation, test = (x.target.tolist() for x in industrial.load(0, origin).parts)
        assert validation == test and sorted(set(training)) == [*range(int(test[0]))]
        tested += test
    assert tested == [*range(365 - 13 * 14, 365)]


@pytest.mark.parametrize(("dataset", "same"), [(MOVIELENS, True), (KUAIREC_SAMPLE, False)])
def test_only_a_stand_in_gets_a_new_split_with_each_seed(generated_dir, tmp_path, dataset, same):
    context = Context(Files(generated_dir, tmp_path))
    first, second, again = (dataset.problem(SETTINGS, s, context).test.target for s in (1, 2, 1))
    assert torch.equal(first, again) and torch.equal(first, second) == same
