"""Annotated images: reading them from folders, and cutting random crops from them."""
