"""Other libraries and users' functions, behind the method contract."""
