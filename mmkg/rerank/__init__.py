"""The second stage: a shortlist, the evidence for each entity on it, and the mixer."""
