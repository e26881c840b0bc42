"""The benchmark of `trace`."""
