"""Recommendation: MovieLens-1M and KuaiRec."""
