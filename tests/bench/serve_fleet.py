#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Starts a ClickHouse server, prints its URL, and stops it when stdin ends."""
import contextlib
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support import clickhouse  # noqa: E402

with contextlib.ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    print(clickhouse.start_cluster(folder, stack.callback, 1)[0].url, flush=True)
    sys.stdin.read()
