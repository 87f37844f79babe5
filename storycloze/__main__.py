"""`python -m storycloze`, which is the `storycloze` command."""

import os
import sys

if __name__ == "__main__":
    # `-m` puts the current folder first, where a user's own model.py would hide ours.
    sys.path.insert(0, os.path.dirname(os.path.dirname(__file__)))
    from flows.cli.main import main

    main()
