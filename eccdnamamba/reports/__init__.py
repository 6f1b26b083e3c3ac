"""Pages, plots and model cards, drawn from plain records."""
