"""The `helpers.*` calls of a task: which ones a tenant may make, and to which hosts."""
