"""The rules for what kovan sends out on a user's behalf. They do no I/O, and know no HTTP library."""
