"""Attributions, motifs, plots and reports."""
