#!/usr/bin/env bash
# Installs the wheel, read-only, into a new environment outside the checkout, and runs the demo.
# The dependencies are borrowed from the environment of the Python given as the argument.
set -euo pipefail
python=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

mkdir "$work/source"
(cd "$checkout" && cp -R adaprl benchmarks data_prep pyproject.toml README.md LICENSE "$work/source")
"$python" -m build --wheel --no-isolation --outdir "$work" "$work/source" > /dev/null

purelib='import sysconfig; print(sysconfig.get_path("purelib"))'
"$python" -m venv --without-pip "$work/env"
"$python" -m pip --python "$work/env/bin/python" install --quiet --no-deps --no-index "$work"/*.whl
# A folder named in a .pth file has its own .pth files ignored, the editable install's among them.
"$python" -c "$purelib" > "$("$work/env/bin/python" -c "$purelib")/dependencies.pth"
chmod -R a-w "$work/env"

mkdir -p "$work/project/benchmarks"
cd "$work/project"
echo 'raise SystemExit("this is the user'"'"'s own benchmarks package")' > benchmarks/__init__.py
"$work/env/bin/python" -c 'import adaprl, sys; assert adaprl.__file__.startswith(sys.prefix)'
# Root ignores permissions unless it gives that power up.
unprivileged=(env)
if [ "$(id -u)" = 0 ] && command -v setpriv > /dev/null; then
  unprivileged=(setpriv --bounding-set=-dac_override)
fi
"${unprivileged[@]}" "$work/env/bin/adaprl" demo --profile smoke --offline --jobs 1
test -s out/smoke/reports/demo.png
echo "The wheel works outside the checkout."
