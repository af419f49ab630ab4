"""Usage: snake.py SECONDS [PART...]. Each part spends that much CPU time under known callers."""

import asyncio
import os
import select
import sys
import threading
import time

sys.path.insert(0, os.getcwd())
import bridge

SECONDS = float(sys.argv[1])


def burn(seconds=SECONDS):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(20000):
            pass


def gate():
    while not select.select([0], [], [], 0.002)[0]:
        for _ in range(20000):
            pass


class Shop:
    @staticmethod
    def pay():
        def inner():
            burn()

        inner()  # The tests look for this line.


def methods():
    Shop.pay()


def called_back():
    burn()


def callbacks():
    bridge.call(called_back)
    bridge.read_zeros(SECONDS)


def produce():
    burn()
    yield


async def awaited():
    await asyncio.sleep(0)
    burn()


async def task():
    await awaited()


def suspended():
    for _ in produce():
        pass
    asyncio.run(task())


def without_gil():
    bridge.spin(SECONDS)


def with_gil():
    burn()  # This line runs in another thread.


def threads():
    done = threading.Event()
    busy = [threading.Thread(target=work) for work in (without_gil, with_gil)]
    idle = [threading.Thread(target=done.wait) for _ in range(20)]
    for thread in busy + idle:
        thread.start()
    for thread in busy:
        thread.join()
    done.set()


def worker():
    burn()


def forks():
    if os.fork() == 0:
        worker()
        os._exit(0)
    os.wait()


class Café:
    def __init__(self):
        计算()


def 计算():
    𠀀()


def 𠀀():
    burn()


def names():
    Café()


def run_new(name):
    space = {"burn": burn}
    exec(f"def {name}(): burn({SECONDS / 20})", space)
    space.pop(name)()


def as_red():
    run_new("red_code")


def as_tan():
    run_new("tan_code")


def reuse():
    for _ in range(20):
        as_red()
        as_tan()


def in_greenlet(main):
    main.switch()
    bridge.call(called_back)


def start_deep(depth, child, main):
    return bridge.call(lambda: start_deep(depth - 1, child, main)) if depth else child.switch(main)


def greenlets():
    from greenlet import getcurrent, greenlet

    # The callers that it had at its start are gone by the time that it works.
    child = greenlet(in_greenlet)
    start_deep(5, child, getcurrent())
    child.switch()


def descend(depth):
    return descend(depth - 1) if depth else burn()


def deep():
    descend(600)


def too_deep():
    sys.setrecursionlimit(5000)
    descend(3000)


for part in sys.argv[2:] or "methods callbacks suspended threads forks names reuse deep".split():
    globals()[part]()
