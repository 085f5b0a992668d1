"""Cassettes, and the player that answers calls from them."""
