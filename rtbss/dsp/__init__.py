"""Signal-processing parts that know nothing of talkers or methods."""
