"""The run folder, and writes that are whole or absent."""
