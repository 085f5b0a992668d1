"""Where the journals of threads are kept."""
