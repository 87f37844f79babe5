"""Configures the fork server, whose only hook is a list of modules to import. This module is first in that list."""

from common.gc_tuning import postpone_full_collections

postpone_full_collections()
