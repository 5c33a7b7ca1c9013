"""Frozen text, picture and number encoders, and the feature cache."""
