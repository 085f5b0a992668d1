"""Has a fork server compile the regular expressions that its forks keep compiling, as `re` remembers them."""

import marshal
import re
import socket
import sys
from contextlib import suppress
from itertools import islice


class Patterns:
    def __init__(self):
        re._MAXCACHE = sys.maxsize
        self._heard, self._told = socket.socketpair(type=socket.SOCK_DGRAM)
        self._told.setblocking(False)
        self._seen, self._known = set(), 0
        self.fileno = self._heard.fileno

    def begin(self):
        """In a fork, before its command."""
        self._known = len(re._cache)

    def tell(self):
        """In a fork, after its command."""
        keys = list(islice(reversed(re._cache), max(len(re._cache) - self._known, 0)))
        if new := [(text, int(flags)) for kind, text, flags in keys if kind in (str, bytes)]:
            with suppress(OSError):  # they are too many
                self._told.send(marshal.dumps(new))

    def learn(self):
        """In the server, once there is something to read. Most that come only once are one test's own."""
        told = set(marshal.loads(self._heard.recv(1 << 20)))
        for each in told & self._seen:
            re.compile(*each)
        self._seen |= told
