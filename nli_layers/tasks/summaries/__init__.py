"""All that only summaries need."""
