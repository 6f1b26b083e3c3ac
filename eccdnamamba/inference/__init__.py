"""A model, loaded once, that embeds, predicts and explains."""
