"""Beam's storage client looks for Google credentials whatever its options say. In a stage under test it finds none."""

import sys

if sys.orig_argv[1:3] == ["-m", "common.worker"]:
    from apache_beam.internal.gcp import auth

    auth._Credentials._credentials_init = True
