"""All that only sentence pairs need."""
