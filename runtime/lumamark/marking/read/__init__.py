"""Finding a mark in one picture or a run of frames. `search` opens with a sketch of the method."""
