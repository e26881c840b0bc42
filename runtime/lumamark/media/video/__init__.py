"""Video files, through PyAV. Only `containers` loads without it."""
