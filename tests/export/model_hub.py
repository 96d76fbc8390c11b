"""A stand-in for the parts of the Hub that pushing and loading a model use, on loopback."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

REPO = "someone/model"
TOKEN = "a-test-token"
PAGE = 3


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.branches = {}
        self.troubles = {}
        """For a word in a request's path, what its next requests get instead of an answer: a status, or "silence"."""
        self.closing = threading.Event()

    def commit_of(self, branch):
        return hashlib.sha1(repr(self.branches[branch]).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hub, path = self.server, urlsplit(self.path).path
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        action, branch = path.split("/")[-2:]
        if self.troubled():
            return None
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.reply({"error": "Invalid token"}, 401)
        if path == "/api/repos/create":
            hub.branches.setdefault("main", {})
            return self.reply({"url": f"{hub.url}/{REPO}"})
        if action == "branch":
            hub.branches[branch] = dict(hub.branches["main"])
        elif action == "preupload":
            files = json.loads(body)["files"]
            return self.reply({"files": [file | {"uploadMode": "regular", "shouldIgnore": False} for file in files]})
        elif action == "commit":
            files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            hub.branches[branch] |= {file["path"]: base64.b64decode(file["content"]) for file in files}
            commit = hub.commit_of(branch)
            return self.reply({"commitOid": commit, "commitUrl": f"{hub.url}/{REPO}/commit/{commit}"})
        return self.reply({})

    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        if self.troubled():
            return None
        if path == f"/api/models/{REPO}/refs":
            branches = [{"name": name, "ref": name, "targetCommit": hub.commit_of(name)} for name in hub.branches]
            return self.reply({"branches": branches, "converts": [], "tags": []})
        if found := re.fullmatch(f"/api/models/{REPO}(?:/(revision|tree)/([^/]+))?", path):
            for branch, files in hub.branches.items():
                if (found[2] or "main") not in (branch, hub.commit_of(branch)):
                    continue
                if found[1] == "tree":
                    return self.page_of(sorted(files))
                siblings = [{"rfilename": name} for name in sorted(files)[:PAGE]]
                return self.reply({"id": REPO, "sha": hub.commit_of(branch), "siblings": siblings})
        if found := re.fullmatch(f"/{REPO}/resolve/([^/]+)/(.+)", path):
            for branch, files in hub.branches.items():
                if found[1] in (branch, hub.commit_of(branch)) and found[2] in files:
                    etag = hashlib.sha1(files[found[2]]).hexdigest()
                    return self.reply(files[found[2]], headers={"ETag": etag, "X-Repo-Commit": hub.commit_of(branch)})
        return self.reply({"error": "Not found"}, 404)

    do_HEAD = do_GET

    def troubled(self):
        for word, troubles in self.server.troubles.items():
            if word in self.path and troubles:
                trouble = troubles.pop(0)
                self.server.closing.wait() if trouble == "silence" else self.reply({"error": "Busy"}, trouble)
                return True
        return False

    def page_of(self, names):
        address = urlsplit(self.path)
        start = int(parse_qs(address.query).get("cursor", [0])[0])
        link = {"Link": f'<{self.server.url}{address.path}?cursor={start + PAGE}>; rel="next"'}
        rows = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names[start : start + PAGE]]
        return self.reply(rows, headers=link if start + PAGE < len(names) else {})

    def reply(self, content, status=200, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass
