"""Stamping and verifying a file of any kind, for Python, folders, the command line, HTTP and Triton alike."""
