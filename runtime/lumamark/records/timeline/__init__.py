"""A video's timeline: a summary of every frame, signed in pieces. docs/video.md has the manual.

a stamper    details, shots ─ summaries ─ pieces                  no database, no reader, no OpenCV
a reader     chain ─ placing ─ aligning ─ regions, texture        `judging` runs them
"""
