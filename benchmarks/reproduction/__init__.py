"""What the reproduce and run commands do: check the options, get data, train and report."""
