"""Pinning, copying and fencing, behind one Protocol for every kind of device."""
