"""Filling and checking the link cells of a catalogue."""
