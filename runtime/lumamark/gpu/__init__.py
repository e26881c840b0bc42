"""PyCUDA: the GPU's context and buffers, and the full-resolution steps for frames that lie on it."""
