"""Set up a new member's account from a lab's file, and help its maintainer keep that file."""
