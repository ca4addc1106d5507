"""Python runs this first in a service's processes, whose time goes mostly on imports and on exiting."""

import atexit
import gc

from tests.plain_passes import plain_passes

gc.set_threshold(1_000_000)
atexit.register(gc.freeze)
plain_passes().start()  # so that only a run which fails an expectation imports Great Expectations
