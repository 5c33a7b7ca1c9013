"""A training loop of your own: python examples/own_loop.py DATA"""

import sys

import torch
import torch.nn.functional as F

import mmkg
from mmkg.evaluation import evaluate
from mmkg.models import EntityEncoder, Pipeline, Residual
from mmkg.nn import ComplEx, WeightedGCNConv
from mmkg.training import Ranker

WIDTH, EPOCHS, BATCH_SIZE = 64, 40, 32

torch.manual_seed(0)
data = mmkg.load_dataset(sys.argv[1])  # After mmkg.encode(data.graph), features are read too.
flat = data.graph.to_flat()  # Its edges are the training facts, and then their inverses.
relations = flat.num_query_relations
layer = WeightedGCNConv(WIDTH, WIDTH, relations, symmetric=False, normalize=True)
model = Pipeline(EntityEncoder(data.graph, WIDTH), [Residual(layer)], ComplEx(WIDTH, relations))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
print("before:", evaluate(Ranker(model, flat), data)["mrr"])

model.train()
facts = torch.arange(flat.num_edges // 2)
for _ in range(EPOCHS):
    for batch in torch.randperm(len(facts)).split(BATCH_SIZE):
        asked = torch.isin(facts, batch).repeat(2)
        (entity, answer), relation = flat.edge_index[:, asked], flat.edge_type[asked]
        # The graph layer must not see the edges that it is asked about.
        logits = model(flat.edge_subgraph(~asked), entity, relation)
        loss = F.cross_entropy(logits, answer, label_smoothing=0.1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

print("after:", evaluate(Ranker(model, flat), data)["mrr"])
