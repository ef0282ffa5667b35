"""The Pairwise Difference Learning study."""
