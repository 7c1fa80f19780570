"""What pigoal keeps on disk. Internal: programs use `pigoal.actors`."""
