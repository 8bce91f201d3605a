"""Turns a person's clicks and strokes into edits, and finds where they are most needed."""
