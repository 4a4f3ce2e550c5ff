"""`unigen serve`: a checkpoint over HTTP, with a playground page."""
