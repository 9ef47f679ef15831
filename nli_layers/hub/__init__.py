"""From a Hugging Face name or folder to a tokeniser and layers."""
