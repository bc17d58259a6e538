"""Data Table: rows that workflows keep in the store."""
