"""The Python calls. The commands are built on them."""
