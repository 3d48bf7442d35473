"""A lab's file, and what it does for a new member."""
