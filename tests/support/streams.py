# SPDX-License-Identifier: GPL-2.0-or-later
"""Writes the module's stream, in any word size and byte order."""
import os
import struct

CTX_SWITCH, CPU_SWITCH, COOKIE_SWITCH, KERNEL_ENTER, KERNEL_EXIT, MODULE_LOADED = range(1, 7)
CTX_TGID, TRACE_BEGIN, TRACE_END, XEN_ENTER = range(7, 11)
SPU_PROFILING, SPU_CTX_SWITCH, IBS_FETCH, IBS_OP = range(11, 15)
TIME, COOKIE_DEF, ANON_MAP, THREAD_NAME, CGROUP, LOSS, PERIOD, TRACE_STATUS = range(32, 40)
UNIT_FORM, UNIT_SAMPLES = 40, 41
USER_REGISTERS, USER_CODE, USER_STACK, COOKIE_END, INIT_FUNCTION = range(43, 48)


class StreamWriter:
    def __init__(self, word_size=8, big_endian=False):
        self.word_size, self.order = word_size, ">" if big_endian else "<"
        self.escape = 2 ** (8 * word_size) - 1
        self.bytes = bytearray()
        self.options = [f"--word-size={word_size}", *["--big-endian"] * big_endian]

    def words(self, *words):
        self.bytes += struct.pack(self.order + "IQ"[self.word_size == 8] * len(words), *words)
        return self

    def record(self, code, *words):
        return self.words(self.escape, code, *words)

    def extended(self, code, layout, *fields, text=b""):
        payload = struct.pack(self.order + layout, *fields) + text + b"\0" * bool(text)
        payload += bytes(-len(payload) % 8)
        self.record(code, len(payload) // self.word_size)
        self.bytes += payload
        return self

    def task(self, tid, tgid, application):
        return self.record(CTX_SWITCH, tid, application).record(CTX_TGID, tgid)

    def image(self, cookie):
        return self.record(KERNEL_EXIT).record(COOKIE_SWITCH, cookie)

    def samples(self, count, address, counter=0):
        return self.words(*(address, counter) * count)

    def define(self, cookie, path, like=None):
        """As the module would for the file `like`, which is the one at `path` unless given."""
        like = like or path
        status = os.stat(like) if os.path.exists(like) else None
        inode, changed_ns = (status.st_ino, status.st_ctime_ns) if status else (1, 0)
        return self.extended(COOKIE_DEF, "QQq4I", cookie, inode, *divmod(changed_ns, 10**9),
                             0, 0, 0, text=str(path).encode())
