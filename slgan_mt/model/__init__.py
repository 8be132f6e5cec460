"""The SLGAN network. Nothing here imports DeepSpeed or Ray."""
