"""Reference agents for Nimbrel, an invented product. They use evalkit's public API alone: copy them."""
