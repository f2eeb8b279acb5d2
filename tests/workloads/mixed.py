# SPDX-License-Identifier: GPL-2.0-or-later
"""Usage: mixed.py ROUNDS. Keeps the interpreter and several of its C modules busy."""
import json
import re
import sys
import zlib

for _ in range(int(sys.argv[1])):
    text = json.dumps([{"number": n, "text": str(n)} for n in range(2000)])
    sorted(json.loads(text), key=lambda row: row["text"])
    re.findall(r"\d+", text)
    zlib.compress(text.encode())
