"""What is known of a text before it is tagged: its units, given words and a dictionary's matches."""
