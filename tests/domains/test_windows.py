import hashlib

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.catalog.index import BUILT_IN
from benchmarks.timeseries import data
from data_prep import DataError


def whole(windows):
    return windows.batch(torch.arange(len(windows)))


def series(rows, channels=2):
    values = np.random.default_rng(0).normal(size=(rows, channels))
    return pd.DataFrame(values, pd.date_range("2016-07-01", periods=rows, freq="h"))


@pytest.mark.parametrize(
    ("dataset", "rows", "horizon", "counts"),
    [
        ("etth1", 17420, 96, [8449, 2785, 2785]),
        ("etth2", 17420, 720, [7825, 2161, 2161]),
        ("ettm1", 69680, 336, [34129, 11185, 11185]),
        ("ecl", 26304, 192, [18125, 2441, 5069]),
    ],
)
def test_window_counts_are_the_published_ones(dataset, rows, horizon, counts):
    parts = data.windows(series(rows), BUILT_IN.dataset(dataset).borders(rows), 96, horizon)
    assert list(map(len, parts)) == counts


def test_windows_share_one_tensor_and_hold_the_right_rows():
    frame = series(60)
    scaled = ((frame - frame[:30].mean()) / frame[:30].std(ddof=0)).to_numpy(np.float32)
    parts = data.windows(frame, (30, 45, 60), lookback=8, horizon=4)
    batch = parts[2].batch(torch.tensor([0, len(parts[2]) - 1]))
    np.testing.assert_allclose(batch.inputs[0][0].T, scaled[37:45], atol=1e-6)
    np.testing.assert_allclose(batch.target, [scaled[45:49], scaled[56:60]], atol=1e-6)
    # Row 37 is 13:00 on Saturday 2 July 2016, the year's 184th day.
    expected = np.array([13 / 23, 5 / 6, 1 / 30, 183 / 365]) - 0.5
    np.testing.assert_allclose(batch.inputs[1][0, :, 0], expected, atol=1e-6)
    assert all(part.values is parts[0].values for part in parts)


def test_later_rows_never_reach_training():
    frame, shifted = series(60), series(60)
    shifted.iloc[30:] += 1000
    first, second = (data.windows(x, (30, 45, 60), 8, 4)[0] for x in (frame, shifted))
    torch.testing.assert_close(whole(first), whole(second), rtol=0, atol=0)


def test_a_short_series_is_refused():
    with pytest.raises(DataError, match="too few"):
        data.windows(series(1000), BUILT_IN.dataset("etth1").borders(1000), 96, 96)


def test_a_panels_windows_by_hand():
    long, short = np.arange(12.0), np.arange(8.0)
    parts = data.panel_windows([short, 100 + 5 * long], lookback=3, horizon=2, unused=2)
    mean, deviation = long[:6].mean(), long[:6].std()  # of its training part alone
    found = []
    for part in parts:
        (past, _), future, _ = part.batch(torch.arange(len(part)))
        whole = torch.cat([past[:, 0], future[..., 0]], dim=1)
        found.append((whole * deviation + mean).round().tolist())
    assert found == [[[0, 1, 2, 3, 4], [1, 2, 3, 4, 5]], [[3, 4, 5, 6, 7]], [[5, 6, 7, 8, 9]]]


def digest(parts):
    tensors = [x for batch in map(whole, parts) for x in (*batch.inputs, batch.target)]
    return hashlib.sha256(b"".join(x.numpy().tobytes() for x in tensors)).hexdigest()[:16]


def test_the_published_windows_have_not_changed():
    """Stored runs pair with new ones only while these hashes, of release 0.1's windows, hold."""
    values = (np.arange(900.0) ** 2 % 101 + np.arange(900) // 7).reshape(300, 3)
    frame = pd.DataFrame(values, pd.date_range("2016-07-01", periods=300, freq="h"))
    assert digest(data.windows(frame, (135, 165, 210), 24, 12)) == "a040a6820a9a0e64"
    panel = [values[:length, k] for k, length in enumerate((300, 40, 111))]
    assert digest(data.panel_windows(panel, 24, 12, unused=12)) == "14dcd19f3acbfd58"


def test_a_batch_is_cut_on_the_device_that_holds_the_windows():
    values, meta = torch.zeros(30, 2), torch.device("meta")
    windows = data.Windows(values, torch.arange(9), 8, 4, torch.zeros(30, 4), values + 1)
    assert whole(windows).weight.sum() == 9 * 4 * 2
    inputs, target, weight = windows.to(meta).batch(torch.arange(5, device=meta))
    assert all(tensor.is_meta for tensor in (*inputs, target, weight))
    assert [x.shape for x in (*inputs, target)] == [(5, 2, 8), (5, 4, 8), (5, 4, 2)]
