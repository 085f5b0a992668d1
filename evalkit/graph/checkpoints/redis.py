"""Checkpoints in Redis, which several machines can share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from evalkit.graph.checkpoints.base import Checkpoints
from evalkit.graph.errors import CheckpointError

_TIMEOUT_SECONDS = 30

# KEYS are the thread's holder and its records. ARGV[1] is the channel of the run that is asking.
_CLAIM = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] and redis.call('PUBSUB', 'NUMSUB', holder)[2] > 0 then return 0 end
redis.call('SET', KEYS[1], ARGV[1])
return 1
"""
_RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"
_WRITE = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('RPUSH', KEYS[2], ARGV[4])
if ARGV[2] == '1' then redis.call('LTRIM', KEYS[2], -1, -1) end
if ARGV[3] ~= '0' then redis.call('PEXPIRE', KEYS[2], ARGV[3]) end
return 1
"""


class RedisCheckpoints(Checkpoints):
    """With `expire_after`, Redis forgets a thread that many seconds after its last write.

    A run shows that it is alive by subscribing to a channel of its own. That ends when its process
    dies, so a killed run can be resumed at once. A run that was only cut off can write no more.
    """

    def __init__(
        self, url: str, *, prefix: str = "evalkit", wait: float = 0, expire_after: float | None = None
    ) -> None:
        super().__init__(wait=wait)
        try:
            import redis
        except ImportError:
            raise CheckpointError("RedisCheckpoints needs redis. Install graph-evalkit[redis].") from None
        self._failures = (redis.RedisError, UnicodeError)
        self._prefix = prefix
        self._expiry_ms = 0 if expire_after is None else max(1, round(expire_after * 1000))
        self._life_signs: dict[str, Any] = {}
        try:
            # Each run keeps a connection, so a cap on the pool would be a cap on runs.
            self._client: Any = redis.Redis.from_url(
                url, decode_responses=True, socket_timeout=_TIMEOUT_SECONDS, max_connections=2**31
            )
        except ValueError:  # the address is not repeated, since it may hold a password
            raise CheckpointError("The Redis address is not valid. Give redis://host:port/db.") from None

    def claim(self, thread: str, token: str) -> bool:
        with self._explained(), ExitStack() as unless_claimed:
            sign = self._client.pubsub()
            unless_claimed.callback(sign.close)
            sign.subscribe(self._channel(token))
            if sign.get_message(timeout=_TIMEOUT_SECONDS) is None:
                raise CheckpointError("Redis did not confirm a subscription. Check the server.")
            if not self._run(_CLAIM, thread, token):
                return False
            self._life_signs[token] = sign
            unless_claimed.pop_all()
            return True

    def release(self, thread: str, token: str) -> None:
        try:
            self._run(_RELEASE, thread, token)
        finally:
            if (sign := self._life_signs.pop(token, None)) is not None:
                sign.close()

    def read(self, thread: str) -> list[str]:
        with self._explained():
            return list(self._client.lrange(self._key("records", thread), 0, -1))

    def write(self, thread: str, token: str, record: str, *, replace: bool, durable: bool) -> None:
        if not self._run(_WRITE, thread, token, int(replace), self._expiry_ms, record):
            raise self.taken_over(thread)

    def erase(self, thread: str) -> None:
        with self._explained():
            self._client.delete(self._key("records", thread))

    def close(self) -> None:
        self._client.close()

    def _key(self, kind: str, name: str) -> str:
        return f"{self._prefix}:{kind}:{name}"

    def _channel(self, token: str) -> str:
        return self._key("run", token)

    def _run(self, script: str, thread: str, token: str, *arguments: object) -> Any:
        keys = self._key("holder", thread), self._key("records", thread)
        with self._explained():
            return self._client.eval(script, len(keys), *keys, self._channel(token), *arguments)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            raise CheckpointError(
                f"Redis cannot be used for checkpoints ({error}). Check the server."
            ) from None
