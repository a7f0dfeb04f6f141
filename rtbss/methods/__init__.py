"""The two papers' methods, as published and as they run in the stream. Both are two by two."""
