import pytest
import torch


@pytest.fixture
def pictured(grouped):
    """Features that show each entity's group. Every tenth entity has no picture."""
    nodes = grouped.graph["entity"]
    ids = grouped.graph.entities.ids
    group = torch.tensor([int("".join(filter(str.isdigit, name))) % 6 for name in ids])
    shapes = {"x_text": (), "x_text_spans": (2,), "x_image": (), "x_image_regions": (4,)}
    for name, tokens in shapes.items():
        nodes[name] = torch.randn(6, *tokens, 8)[group] + 0.1 * torch.randn(114, *tokens, 8)
    nodes.has_text, nodes.has_image = torch.ones(114, dtype=torch.bool), torch.arange(114) % 10 > 0
    return grouped
