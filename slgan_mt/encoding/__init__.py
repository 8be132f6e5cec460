"""Text to arrays: units, pieces, tags, masks and batches."""
