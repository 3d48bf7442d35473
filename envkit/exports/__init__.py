"""An environment, written for envkit on another account or for another tool."""
