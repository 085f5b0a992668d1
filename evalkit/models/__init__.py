"""Chat and embedding models: live, replayed or scripted."""
