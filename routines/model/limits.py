"""Numbers that Python and the Lua scripts share. Times are milliseconds."""

STORE_FORMAT = 2
ARCHIVE_FORMAT = 1
JOBS_PER_SCRIPT = 600  # That one script admits, so that none holds Redis for long.
DEGRADED_AT = 3  # Failures or rejections in a row.
KEEP_CHANGES = 1000
KEEP_ATTEMPTS = 10  # Of one job: its first, and its latest.
LARGEST_DETAILS = 64 * 1024  # Bytes, for one job.
KEEP_AGENT_STREAKS = 400 * 86_400_000  # Since the last failure. A yearly schedule keeps its streaks.
KEEP_PINGS = 10_000  # That wait for a beat.
KEEP_SKIPS = 100
KEEP_PAUSES = 30  # A scope's lifted pauses, and those that one stretch of skipped slots names.
KEEP_PAUSES_IN_FORCE = 10  # On one scope: the first, and the latest.
LARGEST_ITEMS = 4 * 1024 * 1024  # Bytes, as JSON, that a step is given.
MOST_ITEMS = 10_000  # Of one parallel step.
LARGEST_MEMORY = 16 * 1024  # Bytes of `job.memory`, as JSON.
KEEP_RETIRED = 86_400_000  # How long a retired routine, or a lifted pause, is remembered.
LATENESS_BOUNDS = (50, 250, 1000, 5000, 30_000, 300_000)
DOUBLE_CLICK = 2000  # The same request within this time is a repeat.
PACK_GRACE = 2000  # Before the process of a packed job is killed.
# Bytes, of all ended jobs, or a twentieth of `maxmemory` if that is less.
KEPT_CHECKPOINTS = 32 * 1024 * 1024
SMALL_CHECKPOINT = 32 * 1024  # Bytes. One of this size is always saved.
LARGE_CHECKPOINTS = 64 * 1024 * 1024  # All larger ones together, or a tenth of `maxmemory` if that is less.
RESTORING_FOR = 3_600_000  # What a source gives so soon after a loss of data was there before it.
KEEP_OUTAGES = 100
KEEP_WAIVERS = 100  # Of one routine.
