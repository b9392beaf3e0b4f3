"""Random schemas and histories, after which each destination must equal the source."""
