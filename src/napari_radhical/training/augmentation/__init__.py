"""Redraws training crops as other stains, scanners and cameras would show them."""
