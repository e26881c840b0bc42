"""Simulated webcams that look at a print, and the benchmark of reading what they see."""
