"""A study for a paper: LaTeX tables, and figures a column wide."""
