"""Scenes with known answers, and scores against them. The engine imports nothing from here."""
