"""Flags and printing: one thin module per command."""
