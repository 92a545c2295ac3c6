"""A full-text index of notes, filled by webhooks: python receiver.py PORT FILE

Each event holds a whole note, and a note's events come in order, so a repeat does no harm.
"""

import json
import os
import sqlite3
import sys

from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

port, path = sys.argv[1:]
webhook = Webhook(os.environ["WEBHOOK_SECRET"])
db = sqlite3.connect(path)
db.executescript("""
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS notes (
        number INTEGER PRIMARY KEY, account TEXT, id TEXT, UNIQUE (account, id)
    );
    CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5(markdown);
""")


def remove(data):
    query = "DELETE FROM notes WHERE account = ? AND id = ? RETURNING number"
    for (number,) in db.execute(query, (data["account"], data["note_id"])).fetchall():
        db.execute("DELETE FROM texts WHERE rowid = ?", (number,))


def add(data):
    text = data["note"]["markdown"].encode(errors="replace").decode()  # lone surrogates
    row = db.execute("INSERT INTO notes VALUES (NULL, ?, ?)", (data["account"], data["note_id"]))
    db.execute("INSERT INTO texts (rowid, markdown) VALUES (?, ?)", (row.lastrowid, text))


async def receive(request):
    body = await request.read()
    try:
        webhook.verify(body, dict(request.headers))
    except WebhookVerificationError:
        return web.Response(status=401, text="bad signature")
    event = json.loads(body)
    with db:  # commits before the answer
        match event["type"]:
            case "bridge.content.updated":
                remove(event["data"])
                add(event["data"])
            case "bridge.content.removed":
                remove(event["data"])
            case "bridge.gap" if "endpoint" in event["data"]:
                print("Removals may have been missed: fill a new index.", file=sys.stderr)
    return web.Response(status=204)


async def search(request):
    phrase = '"' + request.query.get("q", "").replace('"', '""') + '"'
    query = (
        "SELECT account, id, snippet(texts, 0, '', '', '...', 20) FROM texts"
        " JOIN notes ON number = texts.rowid WHERE texts MATCH ? ORDER BY rank LIMIT 50"
    )
    rows = db.execute(query, (phrase,))
    return web.json_response([{"account": a, "id": id_, "text": text} for a, id_, text in rows])


app = web.Application(client_max_size=16 * 2**20)
app.add_routes([web.post("/hooks", receive), web.get("/search", search)])
web.run_app(app, host="127.0.0.1", port=int(port))
