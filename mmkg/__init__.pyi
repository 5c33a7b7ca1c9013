# Read at run time too. The imports must be relative, and `as` marks a name as public.
from . import evaluation as evaluation
from . import former as former
from . import graph as graph
from . import models as models
from . import nn as nn
from . import paths as paths
from . import rerank as rerank
from . import training as training
from .api.demo import demo as demo
from .api.fill import Filled as Filled
from .api.fill import fill as fill
from .errors import InputError as InputError
from .graph.conversions import to_networkx as to_networkx
from .graph.conversions import to_pykeen as to_pykeen
from .graph.dataset import Dataset as Dataset
from .graph.facts import Facts as Facts
from .graph.knowledge_graph import KnowledgeGraph as KnowledgeGraph
from .graph.vectors import attach_vectors as attach_vectors
from .report.page import write_report as write_report
from .rerank import Evidence as Evidence
from .tasks.add import add as add
from .tasks.compare import compare as compare
from .tasks.data import inspect as inspect
from .tasks.data import load_dataset as load_dataset
from .tasks.encoding import encode as encode
from .tasks.run import Run as Run
from .tasks.run import load as load
from .tasks.train import train as train
from .tasks.train import train_analogies as train_analogies
from .tasks.tuning.search import Tuned as Tuned
from .tasks.tuning.search import tune as tune
from .training.link_predictor import LinkPredictor as LinkPredictor

__version__: str
