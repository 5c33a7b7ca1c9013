"""R-GCN beside PyG's, on FB15k-237's edges: python benchmarks/graph_layers.py

One forward and backward pass at width 200 with 4 bases, each layer in its own process. PyG's needs
over 12 GB.
"""

import json
import math
import sys
import time
from typing import Any

import record


def one_pass(library: str) -> dict[str, Any]:
    import torch
    import torch_geometric

    import mmkg
    from mmkg.graph.mkg import flatten

    graph = flatten(mmkg.load_dataset("fb15k-237").graph)
    torch.manual_seed(0)
    x = torch.randn(graph.num_nodes, 200, requires_grad=True)
    layers = {"mmkg": mmkg.nn, "pyg": torch_geometric.nn}[library]
    layer = layers.RGCNConv(200, 200, graph.num_query_relations, num_bases=4)
    start = time.perf_counter()
    layer(x, graph.edge_index, graph.edge_type).square().sum().backward()
    return {"pass_seconds": round(time.perf_counter() - start, 2), "gradient": x.grad.norm().item()}


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(one_pass(sys.argv[2])))
        sys.exit()
    commit = record.commit()
    ours, theirs = (record.in_new_process(__file__, library) for library in ("mmkg", "pyg"))
    if not math.isclose(ours["gradient"], theirs["gradient"], rel_tol=1e-3):
        sys.exit(f"The layers disagree: {ours}, {theirs}")
    figures = {
        "mmkg": ours,
        "pyg": theirs,
        "speed_up": round(theirs["pass_seconds"] / ours["pass_seconds"]),
    }
    record.write("graph-layers", "python benchmarks/graph_layers.py", commit, figures)
