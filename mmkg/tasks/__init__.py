"""Links and analogies: each builds its queries, picks its evidence and answers in users' names."""
