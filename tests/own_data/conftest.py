import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from benchmarks.cli import app


@pytest.fixture(scope="session")
def adaprl():
    """Runs a command. Its errors are raised, and with --json its output is parsed."""

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in arguments else result

    return run


@pytest.fixture(scope="session")
def sales():
    """Makes a table in which revenue is 10 × size, plus 20 on the pro plan, plus noise."""

    def make(rows=120):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(
            {
                "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows) // 2, "D"),
                "shop": [f"shop {number}" for number in rng.integers(20, size=rows)],
                "plan": rng.choice(["free", "pro"], rows),
                "size": rng.normal(5, 1, rows).round(2),
            }
        )
        revenue = 10 * frame["size"] + 20 * (frame.plan == "pro") + rng.normal(size=rows)
        return frame.assign(revenue=revenue.round(2))

    return make


@pytest.fixture
def write(tmp_path):
    def to_csv(frame, name="table.csv", **options):
        frame.to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return to_csv
