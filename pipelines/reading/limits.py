"""The limits on input, all well above what real corpora hold."""

MEGABYTE = 2**20

# MediaWiki caps a page's text at 2 MB. This is its XML, and also a row or line of other layouts.
MAX_RECORD_BYTES = 16 * MEGABYTE
# A longer text file is taken for a corpus with no book boundaries.
MAX_BOOK_BYTES = 16 * MEGABYTE
# A zip or Parquet file inside an archive is held in memory.
MAX_IN_MEMORY_BYTES = 256 * MEGABYTE
# So is a table of stories, cases or predictions, in which a short row takes far more memory than its bytes.
MAX_TABLE_ROWS, MAX_TABLE_CELLS = 2_000_000, 30_000_000
# Text compresses 3 to 10 times. A file may always grow to the allowance.
MAX_EXPANSION, EXPANSION_ALLOWANCE = 200, 256 * MEGABYTE
MAX_NESTING = 4
# MediaWiki itself stops expanding templates at this depth.
MAX_TEMPLATE_DEPTH = 100
