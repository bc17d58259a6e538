"""Runs each tenant's executions in processes of its own, under the process that listens.

The *supervisor* is the process of `kovan serve` or `kovan worker` itself. It alone holds the store and the broker, so a
tenant's process has no lock and no password of the database, and may be paused or killed at any moment. The supervisor
gives it *errands*, such as "run this execution", and answers the calls that it makes meanwhile.

Light executions run side by side in a tenant's *shared* processes. One that proves heavy moves to a *dedicated*
process, where the kernel can count its memory and its time, and where a kill stops it alone.
"""
