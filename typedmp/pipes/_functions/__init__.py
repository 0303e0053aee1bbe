"""The small functions that steps apply to items. They have names, for plain pickle to find."""
