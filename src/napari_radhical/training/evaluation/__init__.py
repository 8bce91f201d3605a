"""Compares a model's cells with a data set's references."""
