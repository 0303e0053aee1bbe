"""Just enough of the Language Server Protocol to ask a checker what an editor would show."""

import contextlib
import itertools
import json
import subprocess
import sys
from pathlib import Path

from tests.typing.checkers import ROOT, pyright_settings

SERVERS = {
    "pyright": ["pyright.langserver", "--stdio"],
    "ty": ["ty", "server"],
    "pyrefly": ["pyrefly", "lsp"],
}
_STALE = (-32800, -32801, -32802)  # The server dropped a request, which may be made again.


class Editor:
    def __init__(self, server: subprocess.Popen, folder: Path, python: Path):
        self._server, self._folder, self._python = server, folder, python
        self._numbers = itertools.count(1)
        workspace = {"uri": folder.as_uri(), "name": "scratch"}
        self._ask(
            "initialize",
            processId=None,
            rootUri=folder.as_uri(),
            workspaceFolders=[workspace],
            capabilities={
                "workspace": {"configuration": True},
                "textDocument": {"hover": {"contentFormat": ["markdown"]}},
            },
        )
        self._send(method="initialized", params={})

    def completions(self, text: str, before: int = 0) -> set[str]:
        """Return what is offered at the end of `text`, or that many characters `before` it."""
        lines = text.split("\n")
        found = self._at("completion", self._open(text), len(lines) - 1, len(lines[-1]) - before)
        return {item["label"] for item in (found["items"] if type(found) is dict else found)}

    def signature_help(self, text: str) -> str:
        """Return the prose shown inside the call that ends `text`."""
        lines = text.split("\n")
        found = self._at("signatureHelp", self._open(text), len(lines) - 1, len(lines[-1]) - 1)
        return found["signatures"][found["activeSignature"]]["documentation"]["value"]

    def documentation(self, preamble: str, expressions: list[str]) -> dict[str, str]:
        """Return the prose shown on hovering over the last name of each expression."""
        uri = self._open("\n".join([preamble, *expressions]))
        shown = {}
        for line, expression in enumerate(expressions, preamble.count("\n") + 1):
            hover = self._at("hover", uri, line, len(expression) - 1)
            text = hover["contents"]["value"] if hover else ""
            shown[expression] = text.partition("\n---\n")[2].strip()
        return shown

    def _open(self, text):
        (file := self._folder / f"buffer{next(self._numbers)}.py").write_text(text)
        uri = file.as_uri()
        document = {"uri": uri, "languageId": "python", "version": 1, "text": text}
        self._send(method="textDocument/didOpen", params={"textDocument": document})
        return uri

    def _at(self, method, uri, line, character):
        position = {"line": line, "character": character}
        return self._ask(f"textDocument/{method}", textDocument={"uri": uri}, position=position)

    def _ask(self, method, **params):
        number = next(self._numbers)
        self._send(id=number, method=method, params=params)
        while True:
            message = self._receive()
            if "method" not in message and message["id"] == number:
                if message.get("error", {}).get("code") in _STALE:
                    return self._ask(method, **params)
                assert "error" not in message, message
                return message["result"]
            if "method" in message and "id" in message:
                self._answer(message)

    def _answer(self, request):
        result = None
        if request["method"] == "workspace/configuration":
            settings = {"python": {"pythonPath": str(self._python)}}
            result = [settings.get(item.get("section"), {}) for item in request["params"]["items"]]
        self._send(id=request["id"], result=result)

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._server.stdin.flush()

    def _receive(self):
        headers = {}
        while line := self._server.stdout.readline().strip():
            name, _, value = line.partition(b":")
            headers[name] = value
        assert headers, "the language server has exited"
        return json.loads(self._server.stdout.read(int(headers[b"Content-Length"])))


@contextlib.contextmanager
def open_editor(folder: Path, checker="pyright", python=sys.executable):
    """Start a language server on an empty folder, with the packages of `python`."""
    (folder / "pyrightconfig.json").write_text(json.dumps(pyright_settings()))
    interpreter, here = json.dumps(str(python)), json.dumps([str(ROOT)])
    (folder / "ty.toml").write_text(f"[environment]\npython = {interpreter}\nextra-paths = {here}")
    (folder / "pyrefly.toml").write_text(
        f"python-interpreter-path = {interpreter}\nsearch-path = {here}"
    )
    command = [sys.executable, "-m", *SERVERS[checker]]
    # Leaving the block closes the server's input, on which it exits.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield Editor(server, folder, python)
