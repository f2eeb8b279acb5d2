# SPDX-License-Identifier: GPL-2.0-or-later
"""Inputs that each fuzz target accepts. `python3 -m fuzz.seeds FOLDER` writes them."""
import struct
import sys
from pathlib import Path

from support import perf_data as perf
from support import records, streams
from support.sessions import LEGACY_HEADERS, legacy_file


def sized(*parts):
    return b"".join(struct.pack("<H", len(part)) + part for part in parts)


def stream():
    for form in (0x04, 0xf1, 0x42, 0x87):
        out = streams.StreamWriter(8 if form & 1 else 4, form & 2)
        out.record(streams.CPU_SWITCH, 1).extended(streams.TIME, "Q", 5000).define(9, "/bin/demo")
        out.task(100, 100, 9).extended(streams.THREAD_NAME, "16s", b"demo")
        out.extended(streams.CGROUP, "Q", 1, text=b"/a").extended(streams.PERIOD, "QII", 7, 1, 0)
        out.record(streams.TRACE_BEGIN).record(streams.KERNEL_ENTER).words(0xc0001000, 0)
        out.record(streams.KERNEL_EXIT).record(streams.COOKIE_SWITCH, 9).words(0x40, 0, 0x80, 0)
        out.extended(streams.TRACE_STATUS, "II", 1, 0).extended(streams.TIME, "Q", 3 * 10**9)
        out.extended(streams.ANON_MAP, "QQ", 0x1000, 0x2000, text=b"[vdso]")
        out.record(streams.COOKIE_SWITCH, 0).words(0x1010, 1, 0x3000, 0)
        out.extended(streams.INIT_FUNCTION, "Q4I", 0xbf000000, 64, 8, 1, 0, text=b"ext4 setup")
        out.record(streams.TRACE_BEGIN).record(streams.KERNEL_ENTER).words(0xbf000010, 0)
        out.record(streams.KERNEL_EXIT).words(0x3000, 0)
        out.extended(streams.USER_REGISTERS, "QQII16Q", 0x3000, 2**64 - 1, 62, 16, *[0x7000] * 16)
        out.extended(streams.USER_CODE, "4Q", 0x3000, 0x4000, 0, 0)
        out.extended(streams.USER_CODE, "4Q", 0x1000, 0x2000, 0, 9)
        out.extended(streams.USER_STACK, "3Q", 0x7000, 0x9000, 0x3100)
        out.extended(streams.USER_STACK, "3Q", 0x9000, 0, 0x1100)
        out.extended(streams.TRACE_STATUS, "II", 2, 0).extended(streams.COOKIE_END, "Q", 9)
        out.record(streams.MODULE_LOADED).extended(streams.LOSS, "QII", 5, 1, 0)
        out.record(streams.XEN_ENTER).words(1, 0).record(13, *range(7))
        yield bytes([form, 10]) + out.bytes


def perf_record(kind, body, misc=2):
    body += bytes(-len(body) % 8)
    return struct.pack("=IHH", kind, misc, 8 + len(body)) + body


def perf_records():
    def sideband(kind, layout, *fields, misc=0):
        return perf_record(kind, struct.pack(f"={layout}IIQQ", *fields, 7, 7, 2000, 3), misc)

    def mapping(start, path):
        return sideband(10, "IIQQQIIQQII16s", 7, 7, start, 0x1000, 0, 8, 1, 5, 0, 5, 2, path)

    copy = struct.pack("=19Q", 2, *[0x7000] * 8, 0x3010, *[0] * 8, 32)
    copy += struct.pack("=5Q", 0x7010, 0x3020, 0, 0x3030, 32)
    for form in (0x00, 0xf7, 0x45, 0x0e):
        chain = struct.pack("=6Q", 5, 2**64 - 128, 2**63, 2**64 - 512, 0x1010, 0x3020)
        tail = chain * bool(form & 4) + copy * bool(form & 8)
        tail += struct.pack("=Q", 4) * bool(form & 2)
        yield bytes([form, 250]) + b"".join([
            sideband(3, "II8s", 7, 7, b"demo", misc=1 << 13), mapping(0x1000, b"/bin/demo"),
            mapping(0x3000, b"//anon"), sideband(19, "Q8s", 4, b"/a"),
            sideband(7, "IIIIQ", 8, 7, 8, 7, 2000),
            perf_record(9, struct.pack("=QQIIQ", 1, 0x1010, 7, 7, 3000) + tail),
            perf_record(9, struct.pack("=QQIIQQ", 2, 0x3010, 8, 8, 3 * 10**9, 77) + tail),
            perf_record(14, struct.pack("=IIQQ", 8, 8, 4 * 10**9, 2)),
            sideband(2, "QQ", 1, 5), sideband(13, "Q", 5), sideband(5, "QQQ", 0, 1, 1),
            sideband(4, "IIIIQ", 8, 7, 8, 7, 2000)])


def perf_data():
    def recording(fields, **options):
        event = perf.Event(fields=perf.USUAL_FIELDS | fields, registers=0xff0fff,
                           read_format=perf.GROUP_WITH_IDS)
        out = perf.PerfWriter(event, event._replace(config=1), attr_size=112, machine="x86_64",
                              **options)
        out.kernel_mapping(2**63, 4096).kernel_mapping(2**63 + 8192, 4096, "/a.ko")
        out.name(2, "kthreadd", False, time_ns=0).fork(9, 2).name(7, "demo").round()
        out.mapping(7, 0x1000, "/bin/demo", inode=5).mapping(7, 0x300000, "//anon", identity="12")
        rest = out.words(2, 5, 100, 7, 101) * bool(fields & perf.READ)
        rest += out.chain(perf.CHAIN_USER, 0x1010, 0x300020) * bool(fields & perf.CALLCHAIN)
        rest += out.stack_copy(2, [0x1010] * 20, bytes(16)) * bool(fields & perf.STACK)
        out.samples(1, 7, 0x1010, rest=rest).samples(1, 9, 2**63, 1, misc=perf.KERNEL, rest=rest)
        return out.sideband(2, out.words(100, 3), 7).build_id("/bin/demo", "abcd").round()

    yield recording(0).as_file()
    yield recording(perf.READ, order=">", word=4).as_file()
    yield recording(perf.CALLCHAIN | perf.REGISTERS | perf.STACK).as_pipe()
    yield recording(perf.CALLCHAIN | perf.IDENTIFIER).compress(83, 200).as_pipe()


def captured_records():
    out = records.RecordWriter().record(records.START, 0).exec(7, "demo")
    out.mapping(7, 0x1000, 0x1000, "/bin/demo").mapping(7, 0x3000, 0x1000, "//anon")
    out.record(records.FORK, 8, 7, 7).record(records.CGROUP, 0, 4, "/a")
    out.record(records.CODE, 7, 2000, 0x3000, 0x100, 0, 0, "compiled", 1)
    out.record(records.KERNEL_SYMBOL, 0, 0x9000, 0x10, "bpf_prog")
    out.samples(2, 7, 0x1010).samples(1, 7, 0x3010).samples(1, 8, 0x9008, records.KERNEL)
    out.samples(1, 8, 0x1010, event=1, flags=records.BEGINS_WAIT)
    out.record(records.SAMPLE, 7, 0, 0, 1, 16, 0, 4, 1, 2, 0x3010, records.USER, 2**64 - 512,
               0x3010,
               1, 62, 0, 2**64 - 1, 0x3010, *[0x7000] * 32, struct.pack("<2Q", 0x7010, 0x1020))
    out.record(records.ANSWER, 9, 0, 5000, records.RecordWriter().exec(9, "other").bytes)
    out.time_ns = 3 * 10**9
    out.record(records.SWITCH, 8, records.SWITCH_IN).record(records.PROGRESS, 0, 0)
    out.record(records.LOSS, 0, 0, "ring-full", 5).record(records.NOTE, 0, "a note")
    out.record(records.GAP, 0, 4 * 10**9, 1).record(records.MODULE_LOADED, 0)
    out.record(records.EXIT, 8)
    for separation in (0, 15):
        yield bytes([separation]) + out.bytes


def event_files():
    yield "\f".join([
        "\ufeff# Mine\r\ninclude:x/z\r\n"
        "event:0x11 counters:0,1 um:stalls minimum:500 name:STALLS filter:2 : Café\r\n"
        "name:BOTH\tevent:0X12 um:bits,more counters:cpuid ext:ibs_op :Glued",
        "name:stalls type:exclusive default:idle\n\t0x1 extra: issued Issued\n"
        "\t0x1 extra:cmask=1,inv,edge,any,pebs idle\n"
        "name:bits type:bitmask default:0x3\n  0x1 One\n  0x2 Two\n"
        "name:more type:bitmask\n\t0x4 Four\nname:zero type:mandatory default:0x0\n\t0x0 None\n",
        "event:0x11 mmcr0:0x1 mmcr1:0x2 mmcra:0x3\n",
        "event:0x1 um:zero name:FIRST\n",
        "type:x/y counters:2 cycles:FIRST : Mine\n\tmatch CPU part=0xc0f|0x1; model name=Some*\n",
    ]).encode()


def specs():
    yield b"\0TICKS:100000:0:1:0,misses:0x10000:0x41,MISSES:9:other,faults:1,r01c2:50000"
    yield b"\x01hv_gpci/idle,offset=8,split=0x81/,cycles::0:1,L1-dcache-loads"
    yield b"\x08sched:sched_switch:1:0:1:1,OTHER:5:name"
    yield b"pimage:*demo lib-image:libc*,a\\,b event:CPU_CYCLES count:1000 cpu:all comm:d?mo"
    yield b"ptgid:0 image-exclude:/x { session:old archive:a } { /bin/[a-d]emo }"


def daemonrc():
    yield (b"# Mine\nSESSION_DIR='/var/lib/oprofile'\nexport CHOSEN_EVENTS_0=cycles:100000:0:1:1\n"
           b"NR_CHOSEN=1\nSEPARATE_KERNEL=1\nSEPARATE_CPU=\nVMLINUX=none\nIMAGE_FILTER=/a,/b\n"
           b"CALLGRAPH=8\nKERNEL_RANGE=c0000000,c1000000\nBUF_SIZE=65536\nBUF_WATERSHED=256\n"
           b"CPU_BUF_SIZE=0\nXENIMAGE=none\nFREQUENCY=99\nPRECISE=1\nSOURCE=auto\nIMAGE_CACHE=0\r\n"
           b"OTHER=1")


def perf_map():
    yield b"7f0000001000 40 LazyCompile:*work a.js:1\n0x7f0000001020\t0x900 again\r\nnoise\n"


def jitdump():
    def record(kind, body):
        return struct.pack("=IIQIIQ", kind, 32 + len(body), 1000 + kind, 7, 7, 0x1000) + body

    yield b"".join([struct.pack("=6IQQ", 0x4a695444, 1, 40, 62, 0, 7, 1, 0),
                    record(0, struct.pack("=QQQ", 0x1000, 4, 1) + b"work\0" + bytes(4)),
                    record(1, struct.pack("=QQQQ", 0x1000, 0x2000, 4, 1)), record(2, bytes(8))])


def eh_frame():
    """Two functions that push a frame, for x86-64 and for AArch64."""
    def entry(content):
        content += bytes(-len(content) % 4)
        return struct.pack("=I", len(content)) + content

    for machine, common, steps in (
            (0, "01781001 1b 0c0708 9001", "410e108602 430d06 0a 480c0708 410b 02400e08"),
            (1, "04781e01 1b 0c1f00", "412d 410e209d049e03 0a 44dedd0e00 410b 1013027700")):
        frame = entry(b"\0\0\0\0\1zR\0" + bytes.fromhex(common))
        index = struct.pack("=4BiI", 1, 0x1b, 0x03, 0x3b, 512 - 260, 2)
        for start in 4096, 4400:
            index += struct.pack("=2i", start - 256, 512 + len(frame) - 256)
            frame += entry(struct.pack("=IiIB", len(frame) + 4, start - 520 - len(frame), 300, 0) +
                           bytes.fromhex(steps))
        yield bytes([machine]) + sized(index) + frame


def exidx():
    """A function that calls itself, in ARM and in Thumb code, with each form of entry."""
    arm = struct.pack("<4I", 0xe92d4010, 0xebfffffd, 0xe2800001, 0xe8bd8010)
    thumb = struct.pack("<8H", 0xb510, 0xbf00, 0xf7ff, 0xfffc, 0x3001, 0xbd10, 0xbf00, 0xbf00)
    longer = struct.pack("=5I", 0x81010040, 0xa8b0b0b0, 0x10, 0x01840100, 0x40b0b0b0)
    for code, mode in ((arm, 0), (thumb, 1)):
        for entry in (0x80a8b0b0, 272 - 132, 280 - 132):
            yield (sized(struct.pack("=4I", 128, entry, 272 - 136, 1), code + longer) + b"\x08" +
                   struct.pack("=2I", 0, 264 + mode) * 3)


def old_samples():
    names = (b"{root}/a/{dep}/{anon:[heap]}/7.0x10.0x20/E.1.0.7.8.all",
             b"{kern}/m/{dep}/{kern}/no-vmlinux/{cg}/{root}/b/E.1.0.all.all.1")
    for number, (version, layout) in enumerate(LEGACY_HEADERS):
        order = ">" if layout == "32" else "<"
        yield names[number % 2] + b"\f" + legacy_file([(16, 3), (5 << 32 | 16, 2), (16, 1)], 1000,
                                                      version, layout, order, nodes=4)


def stored_blobs():
    def tagged(*records):
        return b"".join(bytes([tag, len(body)]) + body for tag, body in records)

    names = tagged((1, b"\0demo\0/\0\x08\x08\0"), (2, b"\0\x08\x20main\0\0\x10\x04inner\0"),
                   (3, b"\2\7run\0job.py\0"), (99, b"later"))
    stacks = tagged((4, bytes([0, 16, 1, 32, 2, 9])), (5, bytes([1, 0, 3, 0, 0, 2, 3, 0])))
    counts = tagged((6, bytes([0, 0, 2, 100, 4, 2, 5, 6, 0, 9])), (7, bytes([0, 0, 4, 100])))
    renames, layout = tagged((2, b"\1\x20\1late\0")), bytes([0, 64, 16])
    yield b"\0" + sized(names, stacks, b"", counts, stacks + counts, layout, counts)
    # A zstd frame of one block that is not compressed.
    frame = b"\x28\xb5\x2f\xfd\x20" + bytes([len(counts), len(counts) << 3 | 1, 0, 0]) + counts
    yield b"z" + sized(names, stacks, renames, b"", b"", layout, frame)


TARGETS = {make.__name__: make for make in (stream, perf_records, perf_data, captured_records,
                                            event_files, specs, daemonrc,
                                            perf_map, jitdump, eh_frame, exidx, old_samples,
                                            stored_blobs)}


def write(target, folder):
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, seed in enumerate(TARGETS[target]()):
        paths.append(folder / f"seed-{number}")
        paths[-1].write_bytes(seed)
    return paths


if __name__ == "__main__":
    for name in TARGETS:
        write(name, Path(sys.argv[1]) / name)
        print(name)
