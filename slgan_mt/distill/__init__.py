"""Turn a trained run into a small, fast student."""
