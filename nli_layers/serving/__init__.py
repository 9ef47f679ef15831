"""The model folder, and SavedModel export."""
