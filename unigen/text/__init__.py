"""Plain text as words, sentences and trees. Nothing here knows a vocabulary or a network."""
