"""As much of S3 and of the Hugging Face Hub as their real clients need to read, on loopback."""

import json
from urllib.parse import parse_qs, urlsplit

from tests.http_server import Handler, etag

S3_CODES = {403: "AccessDenied", 404: "NoSuchKey", 412: "PreconditionFailed"}
S3_CODES |= {500: "InternalError", 503: "ServiceUnavailable"}


def children(files, prefix):
    """The files and the folders whose names start with `prefix`, one level down."""
    below = [name.removeprefix(prefix) for name in sorted(files) if name.startswith(prefix)]
    folders = {prefix + name.partition("/")[0] for name in below if "/" in name}
    return [prefix + name for name in below if "/" not in name], sorted(folders)


class S3(Handler):
    """A listing's name, for `faults`, is its prefix."""

    def name(self):
        prefix = parse_qs(urlsplit(self.path).query).get("prefix", [""])[0]
        return super().name().removeprefix("bucket").lstrip("/") or prefix

    def refuse(self, status, headers=()):
        code = S3_CODES[status]
        self.reply(status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode())

    def answer(self, name):
        files, wanted = self.server.files, self.headers["If-Match"]
        if "list-type" in self.path:
            names, folders = children(files, name)
            rows = [
                f"<Contents><Key>{key}</Key><Size>{len(files[key])}</Size>"
                f"<ETag>{etag(files[key])}</ETag></Contents>"
                for key in names
            ]
            rows += [f"<CommonPrefixes><Prefix>{key}/</Prefix></CommonPrefixes>" for key in folders]
            body = f"<ListBucketResult><KeyCount>{len(rows)}</KeyCount>{''.join(rows)}"
            self.reply(200, f"{body}</ListBucketResult>".encode())
        elif name in files and wanted not in (None, etag(files[name])):
            self.refuse(412)
        else:
            super().answer(name)


class Hub(Handler):
    """The dataset me/set. A listing's name, for `faults`, is its folder and a slash."""

    def name(self):
        path = super().name()
        if "/tree/main" in path:
            return f"{path.partition('/tree/main')[2]}/".lstrip("/")
        return path.partition("/resolve/main/")[2] or path

    def answer(self, name):
        files = self.server.files
        if name.startswith("api/"):
            self.reply(200, b'{"id": "me/set"}')
        elif "/tree/main" in self.path:
            names, folders = children(files, name)
            rows = [
                {"type": "file", "path": key, "size": len(files[key]), "oid": etag(files[key])}
                for key in names
            ]
            rows += [{"type": "directory", "path": key, "oid": "0"} for key in folders]
            missing = {"X-Error-Code": "EntryNotFound"}
            self.reply(200, json.dumps(rows).encode()) if rows else self.refuse(404, missing)
        else:
            super().answer(name)
