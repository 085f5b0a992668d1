"""What is timed. Each contender runs in a process of its own, and imports only what it uses."""
