"""The embedded server, which clients start as `python -m moorage.server IDLE_SECONDS`."""

import os
import sys

from moorage.server.errors import StartupError
from moorage.server.log_format import set_up_logging
from moorage.server.main import serve
from moorage.server.settings import Settings
from moorage.wire.home import Home

set_up_logging()
try:
    serve(Settings(Home(), has_local_fleet=True, idle_exit_seconds=float(sys.argv[1])))
except StartupError as error:
    # To the command that started us, and not to the log: the disk may be full.
    sys.stdout.buffer.write(os.fsencode(str(error)))
    sys.exit(1)
