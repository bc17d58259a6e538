"""The Node sandbox: real Node, confined like Python, for one task.

Node runs the same JavaScript as the wasm guest (`javascript/guest/js/core/`), and makes the same host calls. A Python
companion (`confinement/program.py`) answers them, so the task view and the frames are written once.

    worker        the fork server's preparation, and the companion's life
    link          host calls over a socket
    resident      what the long-lived process of integration packages needs besides
    snapshot      makes it start sooner
    installation  the Node binary, the files that it needs and how it is started
"""
