"""Other people's labelled data, scored through the command line in a temporary folder."""
