"""Table 3. The paper's experiment cannot be rerun, so its analysis is shown on a public one."""

from typing import Any

from benchmarks.harness.datasets import DATASETS
from benchmarks.harness.request import Request
from benchmarks.harness.spec import RunSpec
from benchmarks.harness.training_run import Context
from benchmarks.own_data.abtest import analyse
from data_prep import hillstrom

_QUESTION = {"group": "segment", "value": "spend", "control": "No E-Mail"}


def tasks(request: Request) -> list[RunSpec]:
    return [RunSpec("hillstrom", DATASETS["hillstrom"].version, "abtest", settings=_QUESTION)]


def run_analysis(spec: RunSpec, context: Context) -> dict[str, Any]:
    table, asked = hillstrom.load(context.files.data_dir), spec.settings
    return {"analysis": analyse(table[asked["group"]], table[asked["value"]], asked["control"])}
