import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from data_prep import DataError, janestreet, stocknet


@pytest.mark.parametrize(("first_day", "last_day"), [(500, None), (0, 495), (510, 540)])
def test_janestreet_equals_a_plain_read_and_sort(generated_dir, monkeypatch, first_day, last_day):
    monkeypatch.setattr(janestreet, "_BATCH_ROWS", 333)
    table = pd.read_parquet(generated_dir / "janestreet" / "train.parquet")
    table = table[table["date_id"].between(first_day, last_day or 10_000)]
    table = table.sort_values(["symbol_id", "date_id", "time_id"])

    panel = janestreet.load(generated_dir, first_day, last_day)
    np.testing.assert_array_equal(panel.features, table.filter(like="feature_"))
    np.testing.assert_array_equal(panel.target, table["responder_6"])
    np.testing.assert_array_equal(panel.weight, table["weight"])
    np.testing.assert_array_equal(panel.symbol, table["symbol_id"])
    np.testing.assert_array_equal(panel.day, table["date_id"])
    assert np.isnan(panel.features).any()
    assert panel.features.flags.writeable
    assert panel.features.dtype == np.float32


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda table: table.drop(columns="responder_6"), "lacks .* responder_6"),
        (lambda table: table.assign(weight=np.nan), "empty cell"),
        (lambda table: pd.concat([table, table.tail(1)]), "twice"),
    ],
)
def test_janestreet_names_the_damage(copy_of, tmp_path, damage, cause):
    path = copy_of("janestreet") / "train.parquet/partition_id=9/part-0.parquet"
    damage(pd.read_parquet(path)).to_parquet(path, index=False)
    with pytest.raises(DataError, match=cause):
        janestreet.load(tmp_path)


def test_janestreet_refuses_a_missing_partition(copy_of, tmp_path):
    shutil.rmtree(copy_of("janestreet") / "train.parquet/partition_id=4")
    with pytest.raises(DataError, match="partition_id=4 is missing"):
        janestreet.load(tmp_path)


def test_janestreet_refuses_no_rows_and_too_many(generated_dir, monkeypatch):
    with pytest.raises(DataError, match="no rows from day 700"):
        janestreet.load(generated_dir, first_day=700)
    monkeypatch.setattr(janestreet.psutil, "virtual_memory", lambda: SimpleNamespace(total=10**6))
    with pytest.raises(DataError, match="later first day"):
        janestreet.load(generated_dir)


def test_stocknet_by_hand(write, tmp_path):
    def stock(name, closes):
        rows = [
            f"2016-06-{day}," + (f"9,11,8,10,{close},10000000" if close else "null," * 5 + "null")
            for day, close in closes.items()
        ]
        header = "Date,Open,High,Low,Close,Adj Close,Volume"
        write(f"stocknet/{name}.csv", "\n".join([header, *rows]))

    stock("A", {20: 100, 21: 110, 22: None, 23: 50, 24: 40})
    stock("B-C", {23: 12, 22: 10})
    panel = stocknet.load(tmp_path)
    assert panel.symbol.tolist() == [0, 0, 1]
    assert panel.day.tolist() == [0, 3, 2]
    np.testing.assert_allclose(panel.target, [10, -20, 20], rtol=1e-6)
    np.testing.assert_allclose(panel.weight, 1)


def test_stocknet_never_looks_ahead(copy_of, generated_dir, tmp_path):
    rng, today = np.random.default_rng(0), 300
    for path in copy_of("stocknet").iterdir():
        table = pd.read_csv(path, index_col="Date").astype(float)
        table.iloc[today + 1 :] *= rng.uniform(0.5, 2, table.iloc[today + 1 :].shape)
        table.to_csv(path)
    before, after = stocknet.load(generated_dir), stocknet.load(tmp_path)
    past = before.day <= today
    np.testing.assert_array_equal(before.features[past], after.features[past])
    np.testing.assert_array_equal(before.weight[past], after.weight[past])
    assert (before.target != after.target)[before.day == today].all()
    assert (before.features != after.features)[before.day == today + 1].all()


def test_stocknet_features_are_free_of_scale(copy_of, generated_dir, tmp_path):
    for path in copy_of("stocknet").iterdir():
        (pd.read_csv(path, index_col="Date") * 7).to_csv(path)
    scaled, plain = stocknet.load(tmp_path), stocknet.load(generated_dir)
    np.testing.assert_allclose(scaled.features, plain.features, atol=1e-4)
