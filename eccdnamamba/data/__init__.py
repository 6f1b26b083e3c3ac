"""From circles to data sets and batches."""
