"""Define the documents that `--json` prints. They are public: add keys, never change one."""
