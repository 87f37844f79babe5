"""`python -m storycloze`, which is the `storycloze` command."""

import os
import sys

if __name__ == "__main__":
    # `-m` puts the current folder first on sys.path, where a user's model.py would shadow the `model` package.
    sys.path.insert(0, os.path.dirname(os.path.dirname(__file__)))
    from flows.cli.main import main

    main()
