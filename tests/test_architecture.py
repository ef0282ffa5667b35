import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imported_by(folder):
    found = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module:
                found.add(node.module)
    return found | {name.partition(".")[0] for name in found}


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("adaprl", {"benchmarks", "data_prep"}),
        ("data_prep", {"benchmarks", "adaprl", "torch"}),
        ("benchmarks/harness", {"benchmarks.report", "benchmarks.studies.catalog"}),
        ("benchmarks/report", {"adaprl.training", "benchmarks.harness.jobs", "time", "os"}),
    ],
)
def test_imports_point_one_way(folder, forbidden):
    assert not imported_by(folder) & forbidden


def test_the_command_line_starts_without_the_heavy_libraries():
    heavy = {"torch", "pandas", "numpy", "sklearn", "matplotlib"}
    code = f"import sys, benchmarks.cli; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
