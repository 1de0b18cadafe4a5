"""The largest inputs that are let in. They are checked before anything of that size is made."""

MOST_FILE_BYTES = 256 * 2**20  # after any gzip is expanded
MOST_TABLE_ENTRIES = 30_000_000  # over all the tables of a model
MOST_VARIABLES = 2_000_000
MOST_STATES = 10_000_000  # over all the variables of a model
MOST_SCOPE = 60  # variables of one table; NumPy allows an array 64 axes
MOST_YAML_BYTES = 16 * 2**20
MOST_YAML_VALUES = 1_000_000  # with every alias written out
MOST_NESTING = 50
MOST_DATA_CELLS = 200_000_000  # rows times variables
