"""Stains, per-cell measurements, grades and hotspots."""
