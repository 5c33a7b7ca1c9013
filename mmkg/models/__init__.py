"""Link predictors, and the parts to build one's own."""

from mmkg.models.entity_encoder import EntityEncoder
from mmkg.models.former_links import FormerLinks
from mmkg.models.pipeline import Pipeline, Residual
from mmkg.training import LinkPredictor

__all__ = ["EntityEncoder", "FormerLinks", "LinkPredictor", "Pipeline", "Residual"]
