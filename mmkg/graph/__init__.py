"""The multimodal knowledge graph: vocabularies, splits and the audit."""
