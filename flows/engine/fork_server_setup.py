"""Configures the fork server, whose only hook is a list of modules to import. This module is first in that list."""

from common.gc_tuning import disable_full_collections

# The server only imports and forks, and must not start a thread. Each child turns full collections on again.
disable_full_collections()
