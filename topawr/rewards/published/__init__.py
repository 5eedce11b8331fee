"""Rewards from other papers. Each is imported only when it is asked for by name."""
