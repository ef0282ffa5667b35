"""StockNet's daily prices, turned into a next-day return task that stands in for Jane Street."""

from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.generators import write_stocknet
from data_prep.janestreet import Panel
from data_prep.source import Download, Source, find, github_url
from data_prep.tables import dates, numbers, read_table

_REPOSITORY, _COMMIT = "yumoxu/stocknet-dataset", "330708b5ddc359961078bef469f43f48992fd6e4"
_FILES = pd.read_csv(Path(__file__).with_name("stocknet_files.csv"), encoding="utf-8")
_PRICES = ["Open", "High", "Low", "Close", "Adj Close"]
_MONTH = 20  # trading days


def load(data_dir: Path) -> Panel:
    """Load a row per stock and day. The target is the next trading day's return, in percent.

    Symbols number the tickers alphabetically, and days number the trading dates.
    """
    stocks = read_stocks(data_dir)
    calendar = pd.DatetimeIndex(np.unique(np.concatenate([stock.index for stock in stocks])))
    parts = []
    for symbol, stock in enumerate(stocks):
        # On the shared calendar a day without prices is a gap, not a two-day return.
        prices = stock.reindex(calendar).reset_index(drop=True)
        rows = _features(prices).assign(
            symbol=symbol,
            day=prices.index,
            target=100 * (prices["Adj Close"].shift(-1) / prices["Adj Close"] - 1),
            weight=_weight(prices),
        )
        parts.append(rows.dropna(subset="target"))
    table = pd.concat(parts)
    return Panel(
        symbol=np.array(table.pop("symbol"), np.int32),
        day=np.array(table.pop("day"), np.int32),
        target=np.array(table.pop("target"), np.float32),
        weight=np.array(table.pop("weight"), np.float32),
        features=np.array(table, np.float32, order="C"),
    )


def _features(prices: pd.DataFrame) -> pd.DataFrame:
    """Compute features known at the day's close. They are NaN until there is enough history."""
    level = np.log(prices["Adj Close"])
    daily = 100 * level.diff()
    intraday = 100 * np.log(prices["Close"] / prices["Open"])
    volume = np.log1p(prices["Volume"])
    return pd.DataFrame(
        {
            "return": daily,
            "week_return": 100 * level.diff(5),
            "month_return": 100 * level.diff(_MONTH),
            "intraday_return": intraday,
            # By difference, so that a dividend does not look like a fall overnight.
            "overnight_gap": daily - intraday,
            "range": 100 * np.log(prices["High"] / prices["Low"]),
            "close_below_high": 100 * np.log(prices["High"] / prices["Close"]),
            "volatility": daily.rolling(_MONTH, min_periods=5).std(),
            "volume_change": volume.diff(),
            "volume_surprise": volume - volume.rolling(_MONTH, min_periods=5).mean(),
        }
    )


def _weight(prices: pd.DataFrame) -> pd.Series:
    """Weigh a stock that lately traded $100 million a day as 1, plus 1/8 per factor of ten."""
    traded = (prices["Close"] * prices["Volume"]).rolling(_MONTH, min_periods=1).mean()
    return np.log10(traded.clip(lower=100)) / 8


def read_stocks(data_dir: Path) -> list[pd.DataFrame]:
    """Read each ticker's prices and volumes by date, in the order of the symbols."""
    paths = SOURCE.require_files(data_dir, "<TICKER>.csv files")
    return [_read_stock(path) for path in sorted(paths, key=lambda path: path.stem)]


def _read_stock(path: Path) -> pd.DataFrame:
    columns = [*_PRICES, "Volume"]
    table = read_table(SOURCE, path, ["Date", *columns], keep_default_na=False)
    # Yahoo writes "null" across a day for which it has no prices.
    table = table[~(table[columns] == "null").all(axis="columns")]
    stock = numbers(SOURCE, path, table[columns])
    if (stock[_PRICES] <= 0).any(axis=None) or (stock["Volume"] < 0).any():
        raise SOURCE.damaged(path, "a price is not positive, or a volume is negative")
    return stock.set_axis(dates(SOURCE, path, table["Date"]))


def _count(data_dir: Path) -> dict[str, int]:
    stocks = read_stocks(data_dir)
    return {"stocks": len(stocks), "days with prices": sum(map(len, stocks))}


SOURCE = Source(
    name="stocknet",
    title="StockNet prices",
    licence="MIT (the repository); the prices are from Yahoo Finance",
    credit="Xu and Cohen, Stock Movement Prediction from Tweets and Historical Prices, ACL 2018",
    folder="stocknet",
    generate=write_stocknet,
    manual=f"Copy the CSV files in price/raw/ of https://github.com/{_REPOSITORY} to {{folder}}.",
    count=_count,
    locate=lambda folder: find(folder, "*.csv"),
    official_counts={"stocks": 88, "days with prices": 108_589},
    downloads=tuple(
        Download(github_url(_REPOSITORY, _COMMIT, f"price/raw/{file}"), file, sha256)
        for file, sha256 in zip(_FILES["file"], _FILES["sha256"], strict=True)
    ),
    files_are_independent=True,
    download_mb=7.6,
)
