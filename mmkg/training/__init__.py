"""The one loop: objectives, time limit and checkpoints."""

from mmkg.training.link_predictor import LinkPredictor

__all__ = ["LinkPredictor"]
