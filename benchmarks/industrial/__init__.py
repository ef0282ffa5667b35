"""Next-day revenue: Complete Journey, standing in for proprietary data."""
