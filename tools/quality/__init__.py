"""How good `compare --save` and `forecast` are, on public data and against outside answers."""
