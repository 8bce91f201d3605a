"""Scoring rules, as pure functions of counts of cells."""
