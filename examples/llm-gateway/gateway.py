"""A gateway that streams a model's answers, and charges each caller for what it used."""

import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from limit import Reservation

MAX_BODY = 1 << 20
INPUT_PRICE, OUTPUT_PRICE = 3, 15  # in millionths of a dollar a token

# This stands in for your database: an API key's name and organisation.
ACCOUNTS = {"ada-key": ("ada", "acme"), "bob-key": ("bob", "acme")}


def model(prompt, max_tokens):
    """Stands in for a model. It says the prompt backwards, and a word is a token."""
    for word in prompt[::-1][:max_tokens]:
        time.sleep(0.02)
        yield word


def cost(input_tokens, output_tokens):
    """Returns the tokens and the money that a request is charged."""
    return input_tokens + output_tokens, input_tokens * INPUT_PRICE + output_tokens * OUTPUT_PRICE


class Gateway(BaseHTTPRequestHandler):
    timeout = 30  # so that a caller who stops reading lets its lease go

    def do_POST(self):
        account = ACCOUNTS.get(self.headers.get("Authorization", "").removeprefix("Bearer "))
        if not account:
            return self.begin(401)
        try:
            prompt, max_tokens = self.read_request()
        except ValueError:
            return self.begin(400)

        reservation = Reservation(*account)
        status, headers = reservation.reserve(*cost(len(prompt), max_tokens))
        if status != 200:
            return self.begin(status, headers)
        output_tokens = 0
        try:
            self.begin(200, headers)
            for word in model(prompt, max_tokens):
                output_tokens += 1
                self.wfile.write(f"{word}\n".encode(errors="replace"))
        except ConnectionError:
            pass  # the caller hung up, and pays for what the model has made
        finally:
            reservation.finish(*cost(len(prompt), output_tokens))

    def read_request(self):
        """Returns the prompt's tokens and max_tokens, or raises ValueError."""
        length = int(self.headers.get("Content-Length", 0))
        if not 0 < length <= MAX_BODY:
            raise ValueError("the body is empty or too large")
        match json.loads(self.rfile.read(length)):
            case {"prompt": str(prompt), "max_tokens": int(max_tokens)} if 0 < max_tokens <= 100_000:
                return prompt.split(), max_tokens
        raise ValueError("want a prompt and max_tokens")

    def begin(self, status, headers=None):
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()


class Server(ThreadingHTTPServer):
    request_queue_size = 1024  # with the default of 5, a burst gets its connections reset, not 429s


if __name__ == "__main__":
    Server(("127.0.0.1", int(os.environ.get("PORT", 8000))), Gateway).serve_forever()
