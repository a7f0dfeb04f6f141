"""Microphones on clocks of their own: finding offsets, drift and drops from the sound, and undoing them."""
