class DataError(Exception):
    """A file is missing or unusable. The message names the cause and the fix."""
