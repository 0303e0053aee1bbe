"""Asks the server to run a program, and stands in for it: `client.py FOLDER ARGUMENTS...`."""

import contextlib
import marshal
import os
import signal
import socket
import sys

PASSED_ON = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2


def main(folder, *arguments):
    unbuffered = arguments[0] == "-u"
    request = arguments[unbuffered:], unbuffered, os.getcwd(), dict(os.environ)
    with socket.socket(socket.AF_UNIX) as server, server.makefile("rb") as replies:
        try:
            server.connect(f"{folder}/socket")
            socket.send_fds(server, [b"."], [0, 1, 2])
            server.sendall(marshal.dumps(request))
            program = marshal.load(replies)
        except (OSError, EOFError):
            with open(f"{folder}/log") as log:
                sys.exit(f"the warm interpreter has ended:\n{log.read()}")

        def pass_on(number, _):
            with contextlib.suppress(ProcessLookupError):
                os.kill(program, number)

        for number in PASSED_ON:
            signal.signal(number, pass_on)
        status = marshal.load(replies)
    if status < 0:
        if status != -signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
