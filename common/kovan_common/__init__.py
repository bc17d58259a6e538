"""The rules and wire formats that the other packages share. It imports none of them."""
