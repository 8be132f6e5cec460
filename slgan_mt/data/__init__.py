"""Files to labelled sentences, and back."""
