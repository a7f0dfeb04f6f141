"""Separating a whole recording: find where the seating changes, fit each part, filter."""
