"""A run's data: its cache, hold-out, checks and sampling, and the recipes for public corpora."""
