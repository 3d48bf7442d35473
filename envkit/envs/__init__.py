"""Read and write what is stored of an environment: its record, manifest and layout."""
