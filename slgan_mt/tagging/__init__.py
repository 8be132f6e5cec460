"""`Tagger`, its back ends and its output formats."""
