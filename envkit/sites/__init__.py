"""Describe the cluster: its profile, storage, scheduler and modules, and this node."""
