"""Where each data set comes from, and parsers to plain tables and arrays. No torch."""
