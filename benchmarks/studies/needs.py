from benchmarks.studies.index import gather_needs, refuse_unused

__all__ = ["gather_needs", "refuse_unused"]
