"""Fill the gaps in a catalogue or a knowledge graph from its links, texts and pictures."""

import lazy_loader

__version__ = "0.1.0"

# The public names are in __init__.pyi. Each is imported on first use, so that `mmkg --help` does
# not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
