"""Writes the sessions that standard input lists, through Hermes's own store, each at its own time in the past."""

import json
import sys
import time

from hermes_state import SessionDB

now = time.time()
store = SessionDB()
for session in json.load(sys.stdin):
    last = now - session.get("age", 200) * 86400
    clock = now - session["began"] * 86400 if "began" in session else last - 3600
    time.time = lambda: clock
    store.create_session(session["id"], session.get("source", "cli"), parent_session_id=session.get("parent"))
    if "title" in session:
        store.set_session_title(session["id"], session["title"])
    for left, message in zip(range(len(session["messages"]), 0, -1), session["messages"]):
        clock = last - left / 100
        store.append_message(session["id"], **message)
    clock = last
    if not session.get("open"):
        store.end_session(session["id"], session.get("reason", "cli_close"))
store.close()
