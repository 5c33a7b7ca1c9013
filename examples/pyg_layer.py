"""A PyG layer, trained on a PyG loader's batches: python examples/pyg_layer.py DATA"""

import sys

import torch
import torch.nn.functional as F
from torch_geometric.loader import RandomNodeLoader
from torch_geometric.nn import SAGEConv

import mmkg
from mmkg.evaluation import evaluate
from mmkg.models import EntityEncoder, Pipeline, Residual
from mmkg.nn import DistMult
from mmkg.training import Ranker

WIDTH, EPOCHS, ASKED_SHARE = 64, 150, 0.5

torch.manual_seed(0)
data = mmkg.load_dataset(sys.argv[1])
flat = data.graph.to_flat()
layers = [Residual(SAGEConv(-1, WIDTH))]
scorer = DistMult(WIDTH, flat.num_query_relations)
model = Pipeline(EntityEncoder(data.graph, WIDTH), layers, scorer)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
print("before:", evaluate(Ranker(model, flat), data)["mrr"])

model.train()
loader = RandomNodeLoader(flat, num_parts=2, shuffle=True)
for _ in range(EPOCHS):
    # A batch numbers its rows from 0, and its `n_id` tells the encoder which entities they are.
    for batch in loader:
        # Some facts are asked, both ways. The layer reads the others.
        asked = (torch.rand(batch.num_edges // 2) < ASKED_SHARE).repeat(2)
        if not asked.any():
            continue
        (entity, answer), relation = batch.edge_index[:, asked], batch.edge_type[asked]
        loss = F.cross_entropy(model(batch.edge_subgraph(~asked), entity, relation), answer)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

print("after:", evaluate(Ranker(model, flat), data)["mrr"])
