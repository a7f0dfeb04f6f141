"""Independent vector analysis: the blind fit of demixing rows, and the causal filters that play them."""
