"""Just enough of the Hub's HTTP interface, on this machine, to create, commit to and download from model repos."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

TOKENS = {"write-token": "write", "read-token": "read"}
USER = "lab"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}
        self.refuse_commits = False
        threading.Thread(target=self.serve_forever, daemon=True).start()


def revision(repo):
    return hashlib.sha1(repr(sorted(repo["files"].items())).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    @property
    def role(self):
        return TOKENS.get(self.headers.get("Authorization", "").removeprefix("Bearer "))

    @property
    def parts(self):
        return unquote(urlparse(self.path).path).strip("/").split("/")

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.parts == ["api", "validate-yaml"]:
            return self.reply(200, {"errors": [], "warnings": []})
        if self.role != "write":
            return self.reply(403, {"error": "no right to write"})
        if self.parts == ["api", "repos", "create"]:
            request = json.loads(body)
            name = f"{request.get('organization') or USER}/{request['name']}"
            private = request.get("private") or request.get("visibility") == "private"
            self.server.repos.setdefault(name, {"private": private, "files": {}, "commits": 0})
            return self.reply(200, {"url": f"{self.server.url}/{name}"})
        name = "/".join(self.parts[2:4])
        if self.parts[4] == "preupload":
            plain = {"uploadMode": "regular", "shouldIgnore": False}
            return self.reply(200, {"files": [{"path": file["path"], **plain} for file in json.loads(body)["files"]]})
        if self.server.refuse_commits:
            return self.reply(400, {"error": "storage is full"})
        repo = self.server.repos[name]
        files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
        repo["files"] |= {file["path"]: base64.b64decode(file["content"]) for file in files}
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "deletedFile":
                del repo["files"][line["value"]["path"]]
        repo["commits"] += 1
        return self.reply(200, {"commitUrl": f"{self.server.url}/{name}/commit/0", "commitOid": revision(repo)})

    def do_GET(self):
        if self.parts == ["api", "whoami-v2"]:
            user = {"name": USER, "orgs": [], "auth": {"accessToken": {"role": self.role}}}
            return self.reply(200, user) if self.role else self.reply(401, {"error": "Invalid credentials"})
        is_api = self.parts[0] == "api"
        parts = self.parts[2:] if is_api else self.parts
        repo = self.server.repos.get("/".join(parts[:2]))
        if repo is None or (repo["private"] and not self.role):
            return self.reply(404, X_Error_Code="RepoNotFound")
        path, commit = "/".join(parts[4:]), revision(repo)
        if is_api and parts[2:3] != ["tree"]:
            siblings = [{"rfilename": name} for name in repo["files"]]
            about = {"id": "/".join(parts[:2]), "private": bool(repo["private"]), "sha": commit}
            return self.reply(200, {**about, "siblings": siblings})
        if is_api and not path:
            entries = repo["files"].items()
            return self.reply(200, [{"type": "file", "path": n, "size": len(c), "oid": etag(c)} for n, c in entries])
        if path not in repo["files"]:
            return self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        return self.reply(200, repo["files"][path], ETag=f'"{etag(repo["files"][path])}"', X_Repo_Commit=commit)

    do_HEAD = do_GET


def etag(content):
    return hashlib.sha1(content).hexdigest()
