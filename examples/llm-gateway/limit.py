"""Limits on requests, tokens, money and concurrency, decided by rlserver from rules.toml."""

import logging
import math
import os
import uuid
from concurrent.futures import ThreadPoolExecutor

from redis import Redis, RedisError
from redis.backoff import ConstantBackoff, NoBackoff
from redis.retry import Retry

URL = os.environ.get("REDIS_URL", "redis://127.0.0.1:6379")
# A request waits for two tries of half a second. By default it would wait for ever.
quick = Redis.from_url(URL, protocol=3, decode_responses=True, socket_timeout=0.5, retry=Retry(NoBackoff(), 1))
# What cannot be settled at once waits in the backlog, and is sent until the server is back.
# The health check's PING lets a paused server first run the RL.CHECK that timed out.
patient = Redis.from_url(URL, socket_timeout=5, health_check_interval=1, retry=Retry(ConstantBackoff(0.5), -1))
backlog = ThreadPoolExecutor(max_workers=1)


class Reservation:
    """One request's charge on an API key and its organisation."""

    def __init__(self, key, org):
        # The ID makes a resent command count once. Never take it from the
        # request: a caller who repeated it would pass for free.
        self.call = [f"key:{key}", "AND", f"org:{org}", "ID", uuid.uuid4().hex]

    def reserve(self, tokens, microusd):
        """Charges the most that the request can cost. Returns an HTTP status and headers."""
        try:
            verdict, *limits = quick.execute_command("RL.CHECK", *self.call, "COST", "tokens", tokens, "COST", "microusd", microusd, "VERBOSE")
        except RedisError as error:
            logging.warning("rlserver: %s", error)
            # The command may have run all the same, so refund it in every unit.
            backlog.submit(patient.execute_command, "RL.FINISH", *self.call, "COST", 0, "COST", "tokens", 0, "COST", "microusd", 0)
            return 503, {"Retry-After": 1}
        headers = {}
        # Of the limits in one unit, the one with the least left is written last.
        for limit in sorted(limits, key=lambda limit: -limit["remaining"]):
            unit = "concurrent" if limit["algorithm"] == "lease" else limit["unit"] or "requests"
            headers |= {f"X-RateLimit-Limit-{unit}": limit["limit"], f"X-RateLimit-Remaining-{unit}": limit["remaining"]}
        if verdict[0]:
            return 200, headers
        if verdict[3] >= 0:  # -1 means that no wait would help
            # A lease's own wait is until it expires, but it is usually released long before.
            wait_ms = max(1000 if limit["algorithm"] == "lease" else limit["retry_after_ms"] for limit in limits)
            headers["Retry-After"] = math.ceil(wait_ms / 1000)
        return 429, headers

    def finish(self, tokens, microusd):
        """Settles the true cost, and releases the leases. Call it whenever reserve returned 200."""
        command = ["RL.FINISH", *self.call, "COST", "tokens", tokens, "COST", "microusd", microusd]
        try:
            quick.execute_command(*command)
        except RedisError as error:
            logging.warning("rlserver: %s", error)
            backlog.submit(patient.execute_command, *command)
