"""Naming the recipients whose marks a copy carries, with the original at hand. docs/trace.md has the manual.

tracer       files and records in, a finding out
original     search ─ registration      where the copy lies on the original
             subtraction ─ blocks       what is left without the picture, as soft bits
suspects     bound                      whose code words are in them, and how surely
"""
