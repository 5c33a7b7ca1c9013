"""Links and analogies: each builds its queries, picks its evidence and answers in users' names."""

from mmkg.runtime.imports import import_pyg

import_pyg()
