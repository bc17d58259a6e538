"""The operator's folder of integration packages: installing them, and having them describe their types."""
