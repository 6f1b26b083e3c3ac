"""Saving and publishing models, Spaces, and conversion of the authors' checkpoints."""
