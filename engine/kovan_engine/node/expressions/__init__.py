"""Templates in node parameters: plain paths are read here, and all other code runs in the sandbox."""
