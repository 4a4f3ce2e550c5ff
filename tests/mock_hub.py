"""The routes of the Hugging Face hub that an upload and a download use, on loopback."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pathspec import GitIgnoreSpec


def _sha(content):
    return hashlib.sha1(content).hexdigest()


class Hub(BaseHTTPRequestHandler):
    """`server.commits` has each commit's files by its hash; the last is `main`. Any name finds them."""

    def log_message(self, *_):
        pass

    def reply(self, content, status=200, **headers):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for key, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(key.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def do_GET(self):
        commits = self.server.commits
        route = re.match(r".*?/(tree|resolve)/(\w+)/?([^?]*)", self.path)
        if not route or not commits:
            return self.reply({}, 404, X_Error_Code="RepoNotFound")
        commit = list(commits)[-1] if route[2] == "main" else route[2]
        files = commits[commit]
        if route[1] == "tree":
            entries = files.items()
            return self.reply(
                [{"type": "file", "path": k, "size": len(v), "oid": _sha(v)} for k, v in entries]
            )
        if route[3] not in files:
            return self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        return self.reply(files[route[3]], ETag=f'"{_sha(files[route[3]])}"', X_Repo_Commit=commit)

    do_HEAD = do_GET

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "/preupload/" in self.path:
            asked = json.loads(body)
            ignored = GitIgnoreSpec.from_lines(asked.get("gitIgnore", "").splitlines()).match_file
            modes = [
                own | {"uploadMode": "regular", "shouldIgnore": ignored(own["path"])}
                for own in asked["files"]
            ]
            return self.reply({"files": modes})
        if "/commit/" not in self.path:
            return self.reply({})
        rows = [row["value"] for row in map(json.loads, body.splitlines()) if row["key"] == "file"]
        commit = _sha(body)
        self.server.commits[commit] = {row["path"]: base64.b64decode(row["content"]) for row in rows}
        address = f"http://127.0.0.1:{self.server.server_port}/owner/model/commit/{commit}"
        return self.reply({"commitUrl": address, "commitOid": commit})


@contextmanager
def running():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.commits = {}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
