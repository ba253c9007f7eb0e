"""The commands. Only they chain training, export and serving."""
