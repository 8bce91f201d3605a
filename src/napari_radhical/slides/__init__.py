"""Reads slide files as lazy image pyramids, with their pixel size and regions."""
