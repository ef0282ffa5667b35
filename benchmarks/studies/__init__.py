"""For each table and figure, the runs that it needs."""
