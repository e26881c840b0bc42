"""What an install takes: disk space, licences, and the time to a first mark."""
