"""Link predictors' base class, the one loop that trains them, and the rankers that ask them."""

from mmkg.training.callbacks import Callback, TensorBoard
from mmkg.training.link_predictor import LinkPredictor, as_link_predictor, prepared
from mmkg.training.links import fit_link_predictor
from mmkg.training.rankers import Ranker
from mmkg.training.settings import TrainingSettings
from mmkg.training.validation import Validation

__all__ = [
    "Callback",
    "LinkPredictor",
    "Ranker",
    "TensorBoard",
    "TrainingSettings",
    "Validation",
    "as_link_predictor",
    "fit_link_predictor",
    "prepared",
]
