"""What the reproduce and run commands do: check the request, get data, train and report."""
