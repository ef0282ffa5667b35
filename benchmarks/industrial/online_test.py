"""Table 3. The paper's experiment cannot be rerun, so its analysis is shown on a public one."""

from typing import Any

from benchmarks.common.fingerprint import fingerprint
from benchmarks.core.dataset import Context, Dataset, Description, Files
from benchmarks.core.spec import RunSpec
from benchmarks.stats.abtest import analyse
from data_prep import hillstrom

QUESTION = {"group": "segment", "value": "spend", "control": "No E-Mail"}


def run_analysis(_: Dataset, spec: RunSpec, context: Context) -> dict[str, Any]:
    table, asked = hillstrom.load(context.files.data_dir), spec.settings
    return {"analysis": analyse(table[asked["group"]], table[asked["value"]], asked["control"])}


def _describe(files: Files) -> Description:
    table = hillstrom.load(files.data_dir)
    return Description(fingerprint(table[["segment", "spend"]]), len(table), 1, 1)


HILLSTROM = Dataset(
    name="hillstrom",
    title="Hillstrom",
    stands_in_for="the online test",
    source=hillstrom.SOURCE,
    describe_files=_describe,
)
