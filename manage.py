#!/usr/bin/env python
"""Run the same commands as the installed `blastdepot`."""

from portal.cli.main import main

if __name__ == "__main__":
    main()
