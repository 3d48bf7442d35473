"""Enter an environment: from a shell, a modulefile, a job or envkit itself."""
