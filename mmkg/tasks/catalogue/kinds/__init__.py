"""The kinds of evidence about a catalogue's cells."""
