import sys

from trackscore_server.cli import main

sys.exit(main())
