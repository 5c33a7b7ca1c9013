"""The typed record of a run, its folder and its formats."""
