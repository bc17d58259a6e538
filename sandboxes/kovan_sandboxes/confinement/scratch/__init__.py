"""The scratch folder: a sandbox's working, home and temporary folder, in any language.

Without a mount or a capability, the kernel has no quota for a folder, and Landlock cannot keep `chmod` or `utimes`
inside one. So a sandbox may only *read* its folder. Each call that would make, change or remove a file is held by a
seccomp filter and shown to the *file proxy*, a process beside the fork server, which makes the call itself if it stays
inside the folder and within the limits. A file that the file proxy has opened is then written at full speed.

    grant          what the fork server and each child do
    file_proxy     the file proxy's process: hands out folders, takes calls, and removes what is left
    calls          carries out one sandbox's calls inside its folder
    usage          counts a folder's bytes and files
    fairness       slows sandboxes that make many calls while others are waiting
    template       what packages built in their home as they loaded, which each folder starts with
    notifications  the kernel's interface for held calls
    place          where the folders are, and their removal

The runner sets a sandbox's limit with `Child.allow_scratch`. Until then the file proxy refuses every call.
The file proxy tells the runner each folder's size, and `kovan_runner/pools/scratch.py` holds tenants to their budgets.
"""
