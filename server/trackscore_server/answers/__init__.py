"""Finds the answer in the text that follows the reasoning: its tags, boxes, fences, JSON and times."""
