"""What format 1 stores in pixels: the payload's code, the tile, the coarse layer and the working grid."""
