"""The model folder, its card and the hub; the one atomic write and the one lock."""
