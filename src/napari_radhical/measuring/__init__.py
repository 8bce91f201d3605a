"""Reads each nucleus's colours and membrane from the slide, while its tile is in memory."""
