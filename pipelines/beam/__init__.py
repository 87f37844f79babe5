"""Runs a stage's work items as a Beam job."""

import logging

# Without its gcp extra, importing Beam warns about BigQuery, which nothing here uses.
logging.getLogger().addFilter(lambda record: "apitools not found" not in str(record.msg))
