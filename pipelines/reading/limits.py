"""Size limits on input. All are well above what real corpora need."""

MEGABYTE = 2**20

# The maximum size of one record: a wiki page's XML, a row or a line. MediaWiki itself limits a page's text to 2 MB.
MAX_RECORD_BYTES = 16 * MEGABYTE
# The maximum size of one book. A larger text file is treated as a corpus with no book boundaries.
MAX_BOOK_BYTES = 16 * MEGABYTE
# The maximum size of a file that is loaded into memory, such as a zip or Parquet file inside an archive.
MAX_IN_MEMORY_BYTES = 256 * MEGABYTE
# Tables of stories, cases or predictions are loaded into memory, where each row and cell adds overhead.
MAX_TABLE_ROWS = 2_000_000
MAX_TABLE_CELLS = 30_000_000
# The maximum ratio of decompressed to compressed size. Text has a ratio of 3 to 10.
MAX_EXPANSION = 200
# Any file may decompress to this size, whatever the ratio.
EXPANSION_ALLOWANCE = 256 * MEGABYTE
# The maximum number of nested layers of compression and archives.
MAX_NESTING = 4
# MediaWiki itself stops expanding templates at this depth.
MAX_TEMPLATE_DEPTH = 100
