"""Attacks on an exponentiation whose method is unknown. All they know of it comes from a second device."""
