#!/bin/sh
# Makes sure that the folder $2 is an environment with pip, built by the Python $1 if need be.
python=$1 venv=$2
recent='import sys; sys.exit(sys.version_info < (3, 11))'

fail() {
  echo "Error: $*" >&2
  exit 1
}

"$venv/bin/python" -c "import pip; $recent" 2> /dev/null && exit
# The project's own folder is rebuilt; one that the user named is never emptied.
if [ "$venv" != .venv ] && [ -n "$(ls -A "$venv" 2> /dev/null)" ]; then
  fail "$venv needs Python 3.11 or later, with pip. Add pip with '$venv/bin/python -m ensurepip', or name another folder."
fi
"$python" -c "$recent" 2> /dev/null ||
  fail "'$python' is missing or older than Python 3.11. Name another, as in: make PYTHON=python3.12"
"$python" -m venv --clear "$venv" && exit
rm -rf "$venv"
fail "'$python' could not make an environment. On Debian or Ubuntu, install python3-venv; then run make again."
