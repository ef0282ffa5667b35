"""Where each data set comes from, and parsers to plain tables and arrays. Needs no torch."""


class DataError(Exception):
    """A file is missing or unusable. The message names the cause and the fix."""
