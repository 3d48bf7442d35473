"""Read a project's dependencies, and fit them to an entry. Each step returns a new Project."""
