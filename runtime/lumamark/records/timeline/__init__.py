"""A video's timeline: a summary of every frame, signed in pieces. docs/recordings.md has the manual.

a stamper    summaries ─ pieces                                   no database, no reader
a reader     chain ─ placing ─ aligning ─ regions ─ findings      `judging` runs them
"""
