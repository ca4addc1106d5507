"""Pathways, their stability, and progression levels."""
