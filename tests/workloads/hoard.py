"""A service that remembers every request, and does more work that keeps nothing."""
import json
import select
import sys

SESSIONS = {}


def render(number):
    return json.dumps([{"item": item, "of": number} for item in range(40)])


def remember(number):
    SESSIONS[number] = (b"%d" % number).ljust(100_000)


def handle(number):
    remember(number)
    return render(number)


def idle():
    """Computes until a line comes, so that the profiler meets the interpreter."""
    while not select.select([sys.stdin], [], [], 0.01)[0]:
        for number in range(100):
            render(number)
    sys.stdin.readline()


print("ready", flush=True)
idle()
for request in range(int(sys.argv[1])):
    handle(request)
print("waiting", file=sys.stderr, flush=True)
sys.stdin.readline()
