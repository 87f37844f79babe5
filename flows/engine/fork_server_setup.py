"""Configures the fork server, whose only hook is a list of modules to import. This module is first in that list."""

from common.gc_tuning import reduce_full_collections

reduce_full_collections()
