"""Expectations, tolerance policies and verdicts."""
