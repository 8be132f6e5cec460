"""Times this trainer against the alternatives. docs/speed.md has the method and the figures."""
