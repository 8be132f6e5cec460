"""The CRF on a CPU, and what is known of a text before it is tagged: its sentences, given words and dictionary."""
