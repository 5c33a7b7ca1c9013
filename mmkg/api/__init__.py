"""The Python interface: wiring, no logic."""
