"""A stand-in for Unity Catalog on Databricks, with the routes that MLflow's client calls.

It enforces the limits that are known of the service: three-level names, a search by name alone, and
tags without dots. It gives out one version on each page, and files only at signed addresses.
"""

import json
import re
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit

_REGISTRY = "/api/2.0/mlflow/unity-catalog/"
_FILES = "/api/2.0/fs/"


class Refusal(Exception):
    pass


class Catalog:
    def __init__(self):
        self.models, self.versions, self.files = {}, [], {}
        self.takes_uploads = True

    def handler(self):
        catalog = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                url, status = urlsplit(self.path), 200
                body = self.rfile.read(int(self.headers["Content-Length"] or 0))
                path, host = unquote(url.path), self.headers["Host"]
                try:
                    if path.startswith("/Models/"):
                        content = catalog.transfer(self.command, path, body)
                    else:
                        given = dict(parse_qsl(url.query)) | (json.loads(body or "{}") or {})
                        content = json.dumps(catalog.call(self.command, path, host, given)).encode()
                except Refusal as refusal:
                    status, code = refusal.args
                    content = json.dumps({"error_code": code, "message": self.path}).encode()
                self.send_response(status)
                self.send_header("Content-Length", len(content))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PUT = answer

            def log_message(self, *_):
                pass

        return Handler

    def transfer(self, method, path, body):
        if method == "GET":
            return self.files[path]
        if not self.takes_uploads:
            raise Refusal(400, "BAD_REQUEST")
        self.files[path] = body
        return b""

    def call(self, method, path, host, given):
        match method, path.removeprefix(_REGISTRY).removeprefix(_FILES):
            case "POST", "registered-models/create":
                _require(given["name"].count(".") == 2)
                self.models[given["name"]] = {}
                return {}
            case "GET", "registered-models/get":
                aliases = [{"alias": k, "version": v} for k, v in self._aliases(given).items()]
                return {"registered_model": {"name": given["name"], "aliases": aliases}}
            case "POST", "registered-models/alias":
                self._aliases(given)[given["alias"].lower()] = given["version"]
                return {}
            case "GET", "registered-models/alias":
                number = self._aliases(given)[given["alias"].lower()]
                return {"model_version": self._version(number)}
            case "POST", "model-versions/create":
                version = {key: given[key] for key in ("name", "source", "run_id")}
                version |= {"version": str(len(self.versions) + 1), "tags": []}
                self.versions.append(version | {"status": "PENDING_REGISTRATION"})
                for tag in given["tags"]:
                    _set_tag(self.versions[-1], **tag)
                return {"model_version": self.versions[-1]}
            case "POST", "model-versions/finalize":
                self._version(given["version"])["status"] = "READY"
                return {"model_version": self._version(given["version"])}
            case "GET", "model-versions/get":
                return {"model_version": self._version(given["version"])}
            case "POST", "model-versions/set-tag":
                _set_tag(self._version(given["version"]), given["key"], given["value"])
                return {}
            case "GET", "model-versions/search":
                _require(re.fullmatch(r"name *= *'[^']+'", given["filter"]))
                page = int(given.get("page_token", 0))
                token = str(page + 1) if page + 1 < len(self.versions) else ""
                return {"model_versions": self.versions[page : page + 1], "next_page_token": token}
            case "POST", "model-versions/generate-temporary-credentials":
                return {"credentials": {"storage_mode": "DEFAULT_STORAGE"}}
            case "POST", "create-upload-url" | "create-download-url":
                return {"url": f"http://{host}{given['path']}"}
            case "GET", route if route.startswith("directories/"):
                return {"contents": self._listing(route.removeprefix("directories").rstrip("/"))}
        raise Refusal(404, "ENDPOINT_NOT_FOUND")

    def _aliases(self, given):
        if given["name"] not in self.models:
            raise Refusal(404, "RESOURCE_DOES_NOT_EXIST")
        return self.models[given["name"]]

    def _version(self, number):
        return self.versions[int(number) - 1]

    def _listing(self, folder):
        inside = [each for each in self.files if each.startswith(f"{folder}/")]
        paths = {f"{folder}/{each[len(folder) + 1 :].partition('/')[0]}" for each in inside}
        return [
            {
                "path": each,
                "is_directory": each not in self.files,
                "file_size": len(self.files.get(each, b"")),
            }
            for each in sorted(paths)
        ]


def _set_tag(version, key, value):
    _require(not re.search(r"[.,\-=/:]", key) and len(value) <= 1000)
    others = [each for each in version["tags"] if each["key"] != key]
    version["tags"] = [*others, {"key": key, "value": value}]


def _require(condition):
    if not condition:
        raise Refusal(400, "INVALID_PARAMETER_VALUE")
