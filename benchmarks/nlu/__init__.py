"""Toxicity of texts: Jigsaw and Davidson."""
