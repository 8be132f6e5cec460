"""A trained model: saving, loading, tagging and evaluating. Nothing here imports DeepSpeed or Ray."""
