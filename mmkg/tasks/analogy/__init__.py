"""Analogies: their questions, the stages of MarT, and the mixing of evidence."""
