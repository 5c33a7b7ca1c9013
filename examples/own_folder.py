"""Complete your own catalogue: python examples/own_folder.py DATA RUN ENTITY RELATION"""

import sys

import mmkg

folder, out, entity, relation = sys.argv[1:]
run = mmkg.train(mmkg.load_dataset(folder), out=out)
print(run.evaluate())
print(run.predict(head=entity, relation=relation, k=3)[["tail_name", "probability"]])
