"""A driver for each peer. Each runs in its own venv, and must not import giveway."""
