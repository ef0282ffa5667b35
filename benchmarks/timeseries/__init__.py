"""Forecasting: the four ETT sets and Electricity."""
