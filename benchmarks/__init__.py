"""The reproduction suite and the command line."""
