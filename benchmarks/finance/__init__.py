"""Returns: Jane Street and StockNet."""
