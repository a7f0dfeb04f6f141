"""Who speaks, and what is known of each talker."""
