"""The report pages, which format what `benchmarks.analysis` computes."""
