"""Turns bench/results into the manual's tables and chart."""
