"""Carries out commands: one transaction for each batch, and answers only after its commit."""
