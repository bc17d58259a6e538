"""The guards that the kernel enforces on a sandbox: seccomp, Landlock and resource limits."""
