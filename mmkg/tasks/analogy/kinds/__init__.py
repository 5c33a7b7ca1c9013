"""The kinds of evidence about analogies, one in each file."""
