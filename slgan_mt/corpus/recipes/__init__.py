"""Public corpora, made ready to train on. docs/reference/corpora.md describes the recipes.

`catalogue` reads the recipes, `finding` looks for their files in the user's copy, and `preparing` writes them.
"""
