"""Intervals and verdicts: over seeds, over test rows, and between the arms of an experiment."""
