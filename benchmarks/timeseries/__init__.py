"""Forecasting: its data sets, windows and backbones."""
