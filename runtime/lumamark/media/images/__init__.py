"""Picture files: their pixels, and everything else that has to come out as it went in."""
