"""The child process of `_isolation.IsolatedDevice`: it opens one device and answers one case at a time."""

import faulthandler
import os
import pickle
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any

from ..errors import RefmodelError
from ..user_code import load_module
from . import find_device
from ._calling import call_device, traits_of


def send(connection: Connection, message: Any) -> None:
    # Protocol 5 would hand a read-only array over as read-only, and a device may write to its own copy.
    connection.send_bytes(pickle.dumps(message, protocol=4))


def serve(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    del sys.argv[1:]
    faulthandler.enable()
    # At the time limit, show where the device is, then unwind it so that it can release a board or a licence.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(1))
    faulthandler.register(signal.SIGTERM, all_threads=False, chain=True)
    name, modules = connection.recv()
    try:
        for module in modules:
            load_module(module)
        device = find_device(name)
        send(connection, traits_of(device))
    except RefmodelError as error:
        return send(connection, str(error))
    except BaseException as error:
        return send(connection, f"cannot load {name}: {traceback.format_exception_only(error)[-1].strip()}")
    try:
        while True:
            send(connection, call_device(device, connection.recv(), interruptible=False))
    except (EOFError, ConnectionError):  # the run is over, or has given up on this case
        return
