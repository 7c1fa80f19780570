"""The only importers of litellm and openai."""
