import subprocess
import sys


def test_the_command_line_starts_without_the_heavy_libraries():
    heavy = {"torch", "pandas", "numpy", "sklearn", "matplotlib"}
    code = f"import sys, benchmarks.cli; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
