"""Replays cases with faults in their calls, to find how a target breaks."""
