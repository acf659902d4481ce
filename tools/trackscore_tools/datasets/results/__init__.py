"""Reads the results of ordinary trackers and segmenters, and writes them as answers to built rows."""
