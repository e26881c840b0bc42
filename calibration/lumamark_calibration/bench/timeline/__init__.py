"""What a timeline shows of a copy, and what it costs."""
