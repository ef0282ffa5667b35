"""Records in; intervals, verdicts, markdown and figures out. Nothing here trains."""
