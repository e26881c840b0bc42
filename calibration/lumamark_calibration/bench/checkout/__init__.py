"""Speed beside another checkout of lumamark, in the same run."""
