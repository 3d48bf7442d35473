"""Write an environment for envkit on another account, or for another tool."""
