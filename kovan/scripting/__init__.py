"""The client's side of scripts: a call's tools and output, and its way to a broker."""
