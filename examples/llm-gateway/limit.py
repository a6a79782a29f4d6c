"""Limits on requests, tokens, money and concurrency, decided by rlserver from rules.toml."""

import logging
import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait

from redis import Redis, RedisError
from redis.backoff import ConstantBackoff, NoBackoff
from redis.exceptions import ClusterDownError, TryAgainError
from redis.retry import Retry

URL = os.environ.get("REDIS_URL", "redis://127.0.0.1:6379")
# A request waits for two tries of half a second. By default it would wait for ever.
quick = Redis.from_url(URL, protocol=3, decode_responses=True, socket_timeout=0.5, retry=Retry(NoBackoff(), 1))
# Settlements wait in the backlog, and are sent until the server has them.
# The health check's PING lets a paused server first run the RL.CHECK that timed out.
patient = Redis.from_url(URL, socket_timeout=5, health_check_interval=1, retry=Retry(ConstantBackoff(0.5), -1))
backlog = ThreadPoolExecutor(max_workers=1)


def settle(*arguments):
    """Sends RL.FINISH, which is safe to repeat, until a failover or a failing disk is over."""
    while True:
        try:
            return patient.execute_command("RL.FINISH", *arguments)
        except RedisError as error:
            logging.warning("rlserver: settling: %s", error)
            if not isinstance(error, (ClusterDownError, TryAgainError)) and not str(error).startswith(("UNCERTAIN", "MISCONF")):
                return None  # a mistake, which would hold up the backlog for ever
            time.sleep(0.5)


class Reservation:
    """One request's charge on an API key and its organisation."""

    def __init__(self, key, org):
        # The ID makes a resent command count once. Never take it from the
        # request: a caller who repeated it would pass for free.
        self.call = [f"key:{key}", "AND", f"org:{org}", "ID", uuid.uuid4().hex]

    def reserve(self, tokens, microusd):
        """Charges the most that the request can cost. Returns an HTTP status and headers."""
        try:
            return quick.execute_command("RL.CHECK", *self.call, "COST", "tokens", tokens, "COST", "microusd", microusd, "HEADERS")
        except RedisError as error:
            logging.warning("rlserver: %s", error)
            self.finish(0, 0, requests=0, timeout=0)  # the command may have run all the same
            return 503, {"Retry-After": 1}

    def finish(self, tokens, microusd, requests=1, timeout=0.5):
        """Settles the true cost, and releases the leases. Call it whenever reserve returned 200."""
        costs = ["COST", requests, "COST", "tokens", tokens, "COST", "microusd", microusd]
        wait([backlog.submit(settle, *self.call, *costs)], timeout)
