"""Form Trigger, Form, and the form of a Wait node: what they ask, their pages, and the items made of answers."""
