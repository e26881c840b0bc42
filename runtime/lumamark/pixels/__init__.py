"""Pixels in memory: luma at any size, raw frames' layouts, and maps of the plane."""
