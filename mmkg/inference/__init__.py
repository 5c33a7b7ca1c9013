"""Answering in users' names."""
