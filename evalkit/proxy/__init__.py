"""A server on loopback that stands in for the model of a program in any language."""
