"""Rows from users' files, and length-bucketed batches."""
