"""`slgan serve`: a `Tagger` behind HTTP."""
