import sys

from trackscore_tools.cli import main

sys.exit(main())
