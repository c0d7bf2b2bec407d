"""Reads what a reply means: the answer that it declares, the values that it names, and whether it stands by them."""
