from benchmarks.harness.options import name_run, parse_overrides, spell

__all__ = ["name_run", "parse_overrides", "spell"]
