"""Named public data sets, and the demo's emoji."""
