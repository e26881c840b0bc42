"""How well a copy is compared with its record."""
