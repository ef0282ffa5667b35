import doctest
import re
from pathlib import Path

from adaprl.pdl import classifier, regressor

MANUAL = Path(__file__).parents[2] / "docs" / "pdl.md"


def test_the_manuals_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    namespace = {}
    for block in blocks:
        exec(block, namespace)


def test_docstring_examples():
    for module in (classifier, regressor):
        result = doctest.testmod(module)
        assert result.attempted and not result.failed
