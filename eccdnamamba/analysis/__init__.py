"""Motif discovery, and the factors that match the motifs."""
