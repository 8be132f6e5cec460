"""Files, sentences, units and batches. Nothing here imports torch."""
