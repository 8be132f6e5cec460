"""Word segmentation, named entities and parts of speech with SLGAN."""
