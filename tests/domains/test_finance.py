import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from benchmarks import finance
from benchmarks.catalog.index import BUILT_IN
from benchmarks.common.provenance import fingerprint
from benchmarks.core.dataset import Files
from benchmarks.harness.records import Records
from data_prep import stocknet
from data_prep.janestreet import Panel


def market(change_from=None):
    """Three symbols of 200, 5 and 150 days. Feature 0 is the symbol, and the target the day."""
    days = [np.arange(200), np.arange(5), np.arange(50, 200)]
    day, symbol = np.concatenate(days), np.repeat(np.arange(3), [200, 5, 150])
    features = np.stack([symbol, day, np.sin(day)], axis=1).astype(np.float32)
    features[3, 2] = np.nan
    if change_from:
        features[day >= change_from] += 1000
    panel = Panel(symbol, day, features, day.astype(np.float32), np.ones(len(day), np.float32))
    return finance.prepare(panel, finance.by_date(day))


def everything(samples):
    return samples.batch(torch.arange(len(samples)))


def test_no_window_crosses_a_symbol_and_the_parts_follow_each_other():
    parts = [everything(part) for part in finance.windows(market(), 8, (1, 1, 1))]
    assert sum(len(part.target) for part in parts) == (200 - 7) + (150 - 7)
    for (window,), _, _ in parts:
        assert window.isfinite().all()
        assert (window[..., 0] == window[:, :1, 0]).all() and (window[..., 1].diff() > 0).all()
    assert [(int(p.target.min()), int(p.target.max())) for p in parts] == [
        (7, 139),
        (140, 169),
        (170, 199),
    ]


def test_changing_future_rows_changes_no_earlier_window():
    before, after = (finance.windows(market(day), 8, (1, 1, 1)) for day in (None, 150))
    for first, second in zip(map(everything, before), map(everything, after), strict=True):
        same = (first.inputs[0] == second.inputs[0]).flatten(1).all(dim=1)
        assert torch.equal(same, first.target < 150)


def test_jane_streets_last_hundred_days_are_halved():
    day = np.repeat(np.arange(500, 800), 3)
    part = finance.last_days_at_random(day)
    assert not part[day < 700].any()
    validation, test = (set(day[part == number]) for number in (1, 2))
    assert len(validation) == len(test) == 50 and not validation & test
    assert min(test) < max(validation) and min(validation) < max(test)


def describe_stocknet(folder, stamp):
    return finance.STOCKNET.describe("cpu", Files(folder, folder / "cache", stamp))


def test_stocknet_is_the_same_data_however_a_processor_rounds(generated_dir, monkeypatch):
    plain, log = describe_stocknet(generated_dir, "plain"), np.log
    monkeypatch.setattr(np, "log", lambda x: log(x) * (1 + 1e-7))
    rounded_up = describe_stocknet(generated_dir, "rounded up")
    assert rounded_up.former_fingerprint != plain.former_fingerprint
    assert rounded_up.fingerprint == plain.fingerprint


def test_stocknet_is_other_data_once_a_price_changes(generated_dir, tmp_path):
    path = min(shutil.copytree(generated_dir / "stocknet", tmp_path / "stocknet").glob("*.csv"))
    before = describe_stocknet(tmp_path, "before")
    table = pd.read_csv(path)
    table.loc[9, "High"] += 0.01
    table.to_csv(path, index=False)
    assert not describe_stocknet(tmp_path, "after").matches(before.fingerprint)


def test_stocknet_runs_stored_under_the_hash_of_its_features_still_count(generated_dir):
    panel, dataset = stocknet.load(generated_dir), BUILT_IN.dataset("stocknet")
    former = fingerprint(panel.symbol, panel.day, panel.features, panel.target, panel.weight)
    now, records = describe_stocknet(generated_dir, "now"), Records()
    records.add(records.revise_data(dataset, "cpu", replace(now, fingerprint=former), False))
    assert records.revise_data(dataset, "cpu", now, False) is None
