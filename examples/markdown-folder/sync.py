"""Keeps FOLDER/<account>/<note>.md equal to the notes: python sync.py GATEWAY_URL FOLDER

The cursor is stored after the files, so a crash only repeats the last page.
"""

import json
import os
import sys
import time
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

gateway, folder = sys.argv[1], Path(sys.argv[2])
cursor_file = folder / ".cursor"


def poll(**query):
    url = f"{gateway}/api/integrations/v1/subscriptions/folder/events?{urlencode(query)}"
    request = Request(url, headers={"Authorization": f"Bearer {os.environ['READER_TOKEN']}"})
    with urlopen(request, timeout=40) as answer:
        return json.load(answer)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = folder / ".draft"
    draft.write_bytes(text.encode(errors="replace"))
    draft.replace(path)  # nobody sees half a file


def apply(event):
    if event["type"].startswith("bridge.content."):
        data = event["data"]
        path = folder / data["account"] / f"{quote(data['note_id'], safe='')}.md"
        if event["type"] == "bridge.content.updated":
            write(path, data["note"]["markdown"])
        else:
            path.unlink(missing_ok=True)


if not cursor_file.exists() and any(folder.glob("*")):
    sys.exit(f"{folder} has other files, which this script might delete. Give it a new folder.")

while True:
    try:
        page = poll(after=cursor_file.read_text(), wait=25) if cursor_file.exists() else poll()
    except HTTPError as error:
        if error.code == 410:  # removals were missed, so start again from all current notes
            page = {"events": [], "cursor": json.load(error)["details"]["resync_cursor"]}
            for path in folder.glob("*/*.md"):
                path.unlink()
        elif error.code in (429, 503):
            time.sleep(int(error.headers["Retry-After"]))
            continue
        else:
            sys.exit(f"The gateway answered {error.code}: {error.read().decode()}")
    except (OSError, HTTPException) as error:
        print(f"Waiting for the gateway: {error}", file=sys.stderr)
        time.sleep(1)
        continue
    for event in page["events"]:
        apply(event)
    write(cursor_file, page["cursor"])
