"""The one loop: objectives, time limit and checkpoints."""

from mmkg.training.protocol import LinkPredictor

__all__ = ["LinkPredictor"]
