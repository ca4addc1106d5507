"""The largest inputs that cogpath takes. The engine sets the limits on knowledge states."""

MAX_FILE_BYTES = 4 * 10**9
MAX_TABLE_BYTES = 50 * 10**6  # of a Q-matrix, a key or another table that is read whole
MAX_COLUMNS = 20_000
MAX_STUDENTS = 50_000_000
MAX_ITEMS = 5_000
MAX_ATTRIBUTES = 60
MAX_ANSWERS = 4 * 10**9  # students times items
MAX_PIVOTED_ANSWERS = 4 * 10**8  # the same, in one file that has a row per answer
