"""Read a project's dependency files, one module for each format."""
