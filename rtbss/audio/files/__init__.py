"""Audio files and pipes."""
