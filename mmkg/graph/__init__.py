"""The multimodal knowledge graph: vocabularies, splits and the audit."""

from mmkg.graph.answers import KnownAnswers
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import Facts, as_queries
from mmkg.graph.knowledge_graph import KnowledgeGraph, build_graph
from mmkg.graph.vectors import attach_vectors
from mmkg.graph.vocabulary import Vocabulary

__all__ = [
    "Dataset",
    "Facts",
    "KnowledgeGraph",
    "KnownAnswers",
    "Vocabulary",
    "as_queries",
    "attach_vectors",
    "build_graph",
]
