"""Where samples come from and go: devices, files and pipes."""
