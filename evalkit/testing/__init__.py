"""The parts of the pytest plugin that load only in a project which uses evalkit."""
