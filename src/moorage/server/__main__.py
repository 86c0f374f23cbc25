"""The embedded server, which clients start as `python -m moorage.server IDLE_SECONDS`."""

import logging
import sys

from moorage.server.main import serve
from moorage.server.settings import Settings, StartupError
from moorage.wire.home import Home

logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
try:
    serve(Settings(Home(), has_local_fleet=True, idle_exit_seconds=float(sys.argv[1])))
except StartupError as error:
    sys.exit(str(error))
