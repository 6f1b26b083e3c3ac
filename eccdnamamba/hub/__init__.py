"""Model cards, publishing, the demo app, and conversion of the authors' checkpoints."""
