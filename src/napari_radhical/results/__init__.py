"""The result store and its exports."""
