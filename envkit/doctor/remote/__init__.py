"""Run the doctor in a job on a GPU node, and collect its report."""
