"""Link predictors, and the parts to build one's own."""

from mmkg.models.entity_encoder import EntityEncoder
from mmkg.models.pipeline import Pipeline, Residual

__all__ = ["EntityEncoder", "Pipeline", "Residual"]
