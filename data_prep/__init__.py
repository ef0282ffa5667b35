"""Where each data set comes from, and parsers to plain tables and arrays. Needs no torch."""
