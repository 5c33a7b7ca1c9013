"""Named public data sets, and the demo graph."""
