"""Carries out what the user asks for, mostly in the background, and updates the state."""
