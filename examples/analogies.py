"""A is to B as C is to ?: python examples/analogies.py DATA RUN A B C"""

import sys

import mmkg

folder, out, a, b, c = sys.argv[1:]
run = mmkg.train_analogies(folder, out, epochs=1)
print(run.evaluate().table())
print(run.solve(a, b, c, k=3)[["answer_name", "relation_name", "relation_probability"]])
