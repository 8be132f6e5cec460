"""Find the labels of a file that are likely to be wrong."""
