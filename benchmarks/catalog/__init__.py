"""The one list of data sets, backbones, losses and tasks, and what plugins add to it."""
