"""Puts threads to sleep, and prints what Python itself knows of their frames."""

import ctypes
import json
import sys
import threading
import time

LOCK = threading.Lock()


def nap():
    LOCK.acquire()


class Shop:
    def descend(self, depth):
        if depth:
            return self.descend(depth - 1)
        return sorted([1], key=lambda _: nap())


def start(depth):
    thread = threading.Thread(target=Shop().descend, args=[depth], daemon=True)
    thread.start()
    while True:
        frame = sys._current_frames()[thread.ident]
        if frame.f_code is nap.__code__ and frame.f_lineno > nap.__code__.co_firstlineno:
            break
        time.sleep(0.001)
    frames = []
    while frame:
        frames.append(f"{frame.f_code.co_qualname} {frame.f_code.co_filename}:{frame.f_lineno}")
        frame = frame.f_back
    return thread.ident, thread.native_id, frames


LOCK.acquire()
sys.setrecursionlimit(5000)
runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
print(json.dumps([runtime, [start(int(depth)) for depth in sys.argv[1:]]]), flush=True)
sys.stdin.read()
