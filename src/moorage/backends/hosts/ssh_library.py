"""AsyncSSH, without the warnings of its import or its logging. Import it from here."""

import logging
import warnings

from cryptography.utils import CryptographyDeprecationWarning

with warnings.catch_warnings():
    warnings.simplefilter("ignore", CryptographyDeprecationWarning)
    import asyncssh

logging.getLogger("asyncssh").setLevel(logging.CRITICAL + 1)

__all__ = ["asyncssh"]
