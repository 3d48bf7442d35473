"""Read a job's output for its cause. The doctor shares the causes and their fixes."""
