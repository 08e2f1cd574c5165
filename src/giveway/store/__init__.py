"""The database: its schema and every statement, written once for all dialects."""
