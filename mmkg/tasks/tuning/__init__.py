"""Searching for the settings of a first stage, with Optuna."""
