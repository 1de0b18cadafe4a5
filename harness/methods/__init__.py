"""One file an algorithm. `registry` lists them."""
