#!/usr/bin/env bash
# Installs the lowest version that pyproject.toml allows of each dependency into a new environment,
# and runs the library's tests and those of compare, predict, forecast and abtest on them.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

sh tools/environment.sh "$1" "$work/env"
"$work/env/bin/python" - > "$work/lowest.txt" << 'END'
import pathlib, tomllib
project = tomllib.loads(pathlib.Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for dependency in project["dependencies"]:
    print(dependency.split(",")[0].replace(">=", "=="))
END
"$work/env/bin/python" -m pip install --quiet --only-binary :all: --requirement "$work/lowest.txt" \
  --editable . pytest hypothesis openpyxl
OMP_NUM_THREADS=1 "$work/env/bin/python" -m pytest -p no:cacheprovider --quiet --tb=short \
  tests/library tests/estimator tests/pdl tests/user_files tests/own_data
