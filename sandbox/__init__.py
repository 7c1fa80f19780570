"""Isolation for tools and checks. Internal: programs use `pigoal.actors`."""
