"""What every layer shares: statuses, errors, messages and stored values."""
