"""The Pairwise Difference Learning study, and the comparison with the pdll package."""
