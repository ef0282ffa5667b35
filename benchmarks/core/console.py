import sys

from benchmarks.core.escaping import terminal


def say(*lines: str) -> None:
    """Print progress or notes on standard error, which leaves standard output to the result."""
    print(*map(terminal, lines), sep="\n", file=sys.stderr, flush=True)
