"""Runs a stage's work items as a Beam job."""

import logging

# Hide the warning about BigQuery that Beam logs on import if its gcp extra is missing. Nothing here uses BigQuery.
logging.getLogger().addFilter(lambda record: "apitools not found" not in str(record.msg))
