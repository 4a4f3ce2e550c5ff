"""Readers for published corpora, and the synthetic demo corpora."""
