"""A service with a fault of your choice, for docs/guide.md: `bookshop.py search`, `order` or `browse`.

It prints the id of a background process that handles such requests, until it is killed or ten minutes are over.
"""

import contextlib
import os
import signal
import socket
import sys
import time

TITLES = [f"The Story of Number {number}" for number in range(2000)]
page_cache = {}


def normalize(text):
    letters = []
    for letter in text:
        if letter.isalnum():
            letters.append(letter.lower())
    return "".join(letters)


def find_books(query):
    found = []
    for title in TITLES:
        if query in normalize(title):
            found.append(title)
    return found


def handle_search(number):
    return sorted(find_books(str(number % 100)))


def start_upstream(delay):
    """Stands in for another server, which answers each byte after `delay` seconds."""
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        ours.close()
        os.close(1)
        with contextlib.suppress(ConnectionError):
            while theirs.recv(1):
                time.sleep(delay)
                theirs.send(b"1")
        os._exit(0)
    return ours


def fetch_price():
    prices.send(b"?")
    return prices.recv(1)


def fetch_stock():
    warehouse.send(b"?")
    return warehouse.recv(1)


def handle_order(number):
    return fetch_price(), fetch_stock()


def render_page(number):
    return f"<li>{TITLES[number % len(TITLES)]}</li>" * 2000


def handle_browse(number):
    page_cache[number] = render_page(number)
    time.sleep(0.01)
    if len(page_cache) == 5000:
        page_cache.clear()


def serve(handler):
    number = 0
    while True:
        handler(number)
        number += 1


handler = {"search": handle_search, "order": handle_order, "browse": handle_browse}[sys.argv[1]]
prices, warehouse = start_upstream(0.005), start_upstream(0.1)
if server := os.fork():
    print(server)
else:
    os.close(1)
    signal.alarm(600)
    serve(handler)
