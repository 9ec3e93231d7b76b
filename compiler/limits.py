"""The sizes past which a program is refused. Each is far above real use; docs/language.md lists them."""

MAX_FILE_BYTES = 8 * 2**20
MAX_PROGRAM_BYTES = 32 * 2**20

# Of brackets, blocks and `not` in the text, and of a condition once its rules are expanded.
MAX_NESTING = 64
# Fields taken in a row. No value that a rule can read is nested deeper.
MAX_FIELDS = 100

# Terms in one condition, and terms and steps that rules and named pipelines add to a whole program.
MAX_CONDITION_TERMS = 100_000
MAX_EXPANSION = 1_000_000

MAX_PIPELINE_STEPS = 10_000
MAX_TIMES = 1_000_000
MAX_APPROVALS = 100
MAX_EXPIRY_DAYS = 3_660
MAX_NUMBER = 10**30
MAX_NUMBER_CHARACTERS = 64
MAX_NAME_CHARACTERS = 255
MAX_MESSAGE_CHARACTERS = 1_000

# Past these, a file's further syntax errors are not looked for, and a program's further diagnostics only counted.
MAX_SYNTAX_ERRORS = 20
MAX_DIAGNOSTICS = 1_000
# Past this many statements that stand where they cannot, the rest of a file is not read.
MAX_MISPLACED = 2_000

# Letters of unknown names times the names that they were compared with. Past it, errors give no nearest name.
MAX_SUGGESTION_WORK = 500_000
