"""The audio thread's chain, and the updater that feeds it filters."""
