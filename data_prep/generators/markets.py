"""Generated Jane Street and StockNet files, far easier to predict than any real market."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from data_prep.generators.files import new_file, write_csv

DAYS = range(490, 621)
_DISCRETE = {"feature_09": np.int8, "feature_10": np.int8, "feature_11": np.int16}


def write_janestreet(features: list[str], folder: Path, rows: int = len(DAYS) * 60) -> None:
    rng = np.random.default_rng(10)
    rows_per_day = math.ceil(rows / len(DAYS))
    symbols = int(np.clip(rows_per_day // 20, 1, 39))
    day_starts = np.linspace(0, rows, len(DAYS) + 1).astype(int)
    for part, days in enumerate(np.array_split(np.arange(len(DAYS)), 10)):
        sizes = np.diff(day_starts)[days]
        time, symbol = np.divmod(np.concatenate([np.arange(size) for size in sizes]), symbols)
        keys = {
            "date_id": np.repeat(DAYS.start + days, sizes).astype(np.int16),
            "time_id": time.astype(np.int16),
            "symbol_id": symbol.astype(np.int8),
        }
        path = folder / "train.parquet" / f"partition_id={part}" / "part-0.parquet"
        table = pa.table(keys | _market_columns(features, rng, len(time)))
        pq.write_table(table, new_file(path), use_dictionary=False)


def _market_columns(
    features: list[str], rng: np.random.Generator, rows: int
) -> dict[str, pa.Array]:
    values = {"weight": rng.uniform(0.5, 4, rows).astype(np.float32)}
    for name in features:
        if name in _DISCRETE:
            values[name] = rng.integers(0, 12, rows).astype(_DISCRETE[name])
        else:
            values[name] = rng.standard_normal(rows, dtype=np.float32)
    signal = 0.6 * values["feature_05"] - 0.4 * values["feature_06"]
    for index in range(9):
        noise = 0.6 * rng.standard_normal(rows, dtype=np.float32)
        values[f"responder_{index}"] = np.clip(signal + noise, -5, 5)
    for name in features[:4]:
        values[name][rng.random(rows) < 0.05] = np.nan
    # from_pandas stores NaN as null, as the real files do.
    return {name: pa.array(column, from_pandas=True) for name, column in values.items()}


def write_stocknet(folder: Path, stocks: int = 6, days: int = 500) -> None:
    rng = np.random.default_rng(11)
    for stock in range(stocks):
        # Each shock echoes the next day, so today's return says something of tomorrow's.
        returns = np.convolve(rng.normal(0, 0.01, days + 1), [1, 0.7], mode="valid")
        close = 50 * np.exp(np.cumsum(returns))
        opening = close * np.exp(rng.normal(0, 0.003, days) - returns)
        spread = 1 + rng.uniform(0, 0.01, days)
        table = pd.DataFrame(
            {
                "Date": pd.bdate_range("2015-01-01", periods=days),
                "Open": opening,
                "High": np.maximum(opening, close) * spread,
                "Low": np.minimum(opening, close) / spread,
                "Close": close,
                "Adj Close": 0.9 * close,
                "Volume": rng.lognormal(12 + stock, 0.3, days).astype(np.int64),
            }
        )
        write_csv(table, folder / f"STOCK{stock}.csv", float_format="%.6f")
