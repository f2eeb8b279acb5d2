# SPDX-License-Identifier: GPL-2.0-or-later
"""Work for a Python interpreter, spread over many of its parts. The argument is the rounds."""
import ast
import difflib
import inspect
import json
import re
import sys
import textwrap

SOURCE = inspect.getsource(textwrap)

for _ in range(int(sys.argv[1])):
    tree = ast.parse(SOURCE)
    compile(tree, "textwrap", "exec")
    rewritten = ast.unparse(tree)
    words = sorted(re.findall(r"\w+", rewritten), key=str.lower)
    json.loads(json.dumps({word: [len(word), word.upper()] for word in words}, indent=1))
    list(difflib.unified_diff(SOURCE.splitlines(), rewritten.splitlines()))
    textwrap.fill(" ".join(words))
