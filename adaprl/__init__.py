"""An exact O(n log n) AdaPRL loss, and what is needed to train with it."""
