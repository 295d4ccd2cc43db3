"""Plans and runs searches. Does not import Django."""
