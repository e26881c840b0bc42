"""Evidence as one self-contained HTML page."""
