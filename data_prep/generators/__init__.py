"""Small, seeded, learnable files in each source's real layout, for smoke runs and tests.

They are invented: no result on them says anything about the real data.
"""
