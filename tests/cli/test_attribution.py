# SPDX-License-Identifier: GPL-2.0-or-later
"""Which image a sample belongs to, while processes, files and namespaces come and go."""
import shutil
import signal
from collections import Counter
from pathlib import Path

from support.harness import NOBODY, needs, needs_root, slow, workload
from support.recording import RecordingTest, spinner

CANNOT_HERE = 77
KERNEL = "vmlinux"


class AttributionTest(RecordingTest):
    def put(self, program, name):
        return Path(shutil.copy(program, self.folder / name))

    def pair(self, *flags):
        """Two builds that differ only in their function's name, so that all addresses coincide."""
        return self.put(spinner("alpha", *flags), "a"), self.put(spinner("omega", *flags), "z")

    def assert_told_apart(self, three, one, *spec, points=5):
        """Each is an (image, symbol) pair. No other image may have either symbol."""
        found = self.samples_by("image", "symbol", spec=spec)
        self.assertEqual({key for key in found if key[1] in (three[1], one[1])}, {three, one})
        self.assert_three_to_one(found[three], found[one], points)

    def assert_placed(self, *applications):
        """At least 99.9% of those programs' user samples are in a file."""
        found = self.samples_by("application", "image")
        user = {key: samples for key, samples in found.items()
                if key[0] in (*applications, "[unknown]") and key[1] != KERNEL}
        astray = {key: samples for key, samples in user.items()
                  if key[1].startswith(("[unknown]", "anon"))}
        self.assertGreater(sum(user.values()), 1000)
        self.assertLessEqual(sum(astray.values()), 0.001 * sum(user.values()), astray)
        self.assert_none_lost()


class Mappings(AttributionTest):
    def tell(self, story, *files, **options):
        return self.record(workload("lives"), story, *files, **options)

    def test_fork_without_exec(self):
        self.tell("fork")
        self.assert_told_apart(("lives", "first"), ("lives", "second"))

    def test_exec_from_the_leader_and_from_another_thread(self):
        for story in ("exec", "thread-exec"):
            with self.subTest(story):
                self.tell(story, spinner("omega"))
                self.assert_told_apart(("lives", "first"), ("spinner", "omega"))
                self.assertIn(("spinner", "omega"), self.samples_by("application", "symbol"))

    def test_a_leader_that_exits_before_its_threads(self):
        self.tell("leader-exit", spinner("omega", "-shared"))
        self.assert_told_apart(("lives", "first"), ("spinner", "omega"))

    def test_libraries_that_take_turns_at_one_address_and_on_each_cpu(self):
        self.tell("reload", *self.pair("-shared"))
        self.assert_told_apart(("a", "alpha"), ("z", "omega"))

    def test_a_storm_of_processes_that_live_for_a_millisecond(self):
        self.tell("storm", *self.pair("-no-pie"))
        self.assert_told_apart(("a", "alpha"), ("z", "omega"))
        self.assert_placed("lives", "a", "z")

    @needs_root
    def test_a_pid_that_is_used_again(self):
        status = self.tell("pid-reuse", spinner("alpha"), status=None).returncode
        if status == CANNOT_HERE:
            self.skipTest("this kernel does not let a process choose its pid")
        self.assertEqual(status, 0)
        self.assert_told_apart(("spinner", "alpha"), ("lives", "second"))

    @needs_root
    def test_a_program_that_the_kernel_will_not_let_us_follow_is_named(self):
        self.folder.chmod(0o777)
        self.put(spinner("omega"), "secret").chmod(0o711)
        self.record("sh", "-c", f"{spinner('alpha')}; ./secret", user=NOBODY)
        said = self.run_command("opreport").stderr
        self.assertRegex(said, "secret and its children are left out.*--system-wide")
        self.assertNotIn("spinner and", said)

    def start_waiting_program(self):
        copy = self.put(workload("lives"), "waiting")
        program = self.start_command(copy, "attach", spinner("omega"))
        self.assertEqual(program.stdout.readline(), "ready\n")
        copy.unlink()
        return program

    def test_attaching_to_a_process_whose_program_is_deleted(self):
        program = self.start_waiting_program()
        operf = self.start_command("operf", "-F", "4000", "--pid", program.pid)
        self.await_start(operf)
        program.communicate("\n")
        self.assertEqual(operf.wait(60), 0)
        self.assert_told_apart(("waiting", "first"), ("spinner", "omega"))

    def check_sampled_once_announced(self, program, target):
        operf = self.start_command("operf", "-F", "1000", target)
        self.await_start(operf)
        # Whatever operf has left for later cannot be done while the program runs.
        operf.send_signal(signal.SIGSTOP)
        try:
            program.communicate("\n")
        finally:
            operf.send_signal(signal.SIGINT)
            operf.send_signal(signal.SIGCONT)
        self.assertEqual(operf.wait(60), 0)
        self.assertGreater(self.samples_by("image", "symbol")["waiting", "first"], 225)

    def test_a_process_is_sampled_as_soon_as_operf_says_so(self):
        program = self.start_waiting_program()
        self.check_sampled_once_announced(program, f"--pid={program.pid}")

    @needs_root
    def test_the_system_is_sampled_as_soon_as_operf_says_so(self):
        self.check_sampled_once_announced(self.start_waiting_program(), "--system-wide")

    @needs_root
    def test_the_daemon_knows_processes_that_were_running_already(self):
        program = self.start_waiting_program()
        self.opcontrol("--start", "--frequency=4000", "--separate=lib")
        program.communicate("\n")
        self.opcontrol("--stop")
        found = self.samples_by("image", "symbol")
        self.assertGreater(found["waiting", "first"], 900)

    @slow
    @needs("make")
    def test_a_parallel_build_of_100_files(self):
        for number in range(100):
            (self.folder / f"f{number}.c").write_text(
                "#include <stdio.h>\n" +
                "".join(f"void f{each}(int n) {{ while (n--) printf(\"%d\", n * {each}); }}\n"
                        for each in range(20)))
        self.record("env", "-u", "MAKEFLAGS", "make", "-sj8", "CC=gcc", "CFLAGS=-O2",
                    *(f"f{number}.o" for number in range(100)), timeout=900)
        found = self.samples_by("application", "image")
        applications = {application for application, _ in found}
        self.assert_placed(*applications)
        # No program's code runs in another's process.
        self.assertFalse([key for key in found if key[1] in applications - {KERNEL, key[0]}])


class Versions(AttributionTest):
    def assert_two_versions(self, image="program", **options):
        found = self.samples_by("image", "symbol", **options)
        self.assert_three_to_one(found[image, "alpha"], found[image, "omega"])

    def check_each_way_to_put_another_build_in_place(self, *options):
        # What is overwritten in place is gone, so the recorder must have had its turn.
        overwrite = ("until find oprofile_data/images -type f -exec cmp -s a {} ';' -print | "
                     "grep -q .; do sleep 0.1; done; cp z program")
        for how, flags in ((overwrite, ()), ("cp z new; mv new program", ()),
                           ("rm program; cp z program", ("-Wl,--build-id=none",)),
                           (overwrite, ("-Wl,--build-id=none",))):
            with self.subTest(how, flags=flags):
                shutil.rmtree(self.data, ignore_errors=True)
                self.pair(*flags)
                self.record(*options, "sh", "-ec",
                            f"cp a program; ./program 300; {how}; ./program 100; rm a z program")
                self.assert_two_versions()

    def test_each_way_to_put_another_build_in_place(self):
        self.check_each_way_to_put_another_build_in_place()

    def test_each_way_while_the_first_build_is_held_open_for_unwinding(self):
        self.check_each_way_to_put_another_build_in_place("--callgraph")

    def test_builds_that_differ_only_in_a_name_and_share_a_build_id(self):
        self.pair("-g0", "-Wl,--build-id=0x0123456789abcdef")
        self.record("sh", "-ec", "cp a program; ./program 300; mv z program; ./program 100")
        self.assert_two_versions()

    def test_source_is_annotated_after_the_program_is_overwritten(self):
        program = self.put(workload("three_to_one"), "program")
        self.record(program, "0.3")
        self.put(spinner("omega"), "program")
        self.assertRegex(self.run_command("opannotate", "--source").stdout,
                         r"(?m)^ *\d+ +[\d.]+ :.*heavy loop")

    def test_programs_that_run_from_a_memfd(self):
        self.record(workload("lives"), "memfd", *self.pair())
        self.assert_two_versions("memfd:program")

    @needs_root
    def test_a_user_gets_the_names_of_a_memfd_too(self):
        self.folder.chmod(0o777)
        self.record(workload("lives"), "memfd", *self.pair(), user=NOBODY)
        self.assert_two_versions("memfd:program")


@needs_root
@needs("unshare")
class Containers(AttributionTest):
    CONTAINER = ("unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec")

    def setUp(self):
        super().setUp()
        if self.run_command(*self.CONTAINER, "true", status=None).returncode:
            self.skipTest("cannot make namespaces here")
        self.pair()
        (self.folder / "inside").mkdir()

    def test_the_file_is_the_containers_and_not_ours_of_that_name(self):
        self.put(spinner("decoy"), "inside/a")
        self.record(*self.CONTAINER,
                    "mount -t tmpfs none inside; cp a z inside; inside/a 300; inside/z 100")
        self.assert_told_apart(("a", "alpha"), ("z", "omega"))
        self.assertNotIn("decoy", self.samples_by("symbol"))

    def test_short_processes_in_a_container(self):
        self.record(*self.CONTAINER, "mount -t tmpfs none inside; cp a z inside; "
                    f"{workload('lives')} storm inside/a inside/z; sleep 0.3")
        self.assert_told_apart(("a", "alpha"), ("z", "omega"))
        found = self.samples_by("image", "symbol")
        self.assertEqual(found["a", "(no symbols)"] + found["z", "(no symbols)"], 0)

    def test_files_on_an_overlay(self):
        script = ("mount -t tmpfs none inside; cd inside; mkdir lower upper work top; "
                  "cp ../a lower; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work "
                  f"none top || exit {CANNOT_HERE}; cp ../z top; top/a 300; top/z 100")
        if self.record(*self.CONTAINER, script, status=None).returncode == CANNOT_HERE:
            self.skipTest("cannot mount an overlay here")
        self.assert_told_apart(("a", "alpha"), ("z", "omega"))

    def test_recording_from_inside_a_pid_namespace(self):
        self.run_command(*self.CONTAINER, "operf -F 4000 sh -c './a 300; ./z 100'")
        self.assert_told_apart(("a", "alpha"), ("z", "omega"))

    def test_selecting_by_cgroup(self):
        web, batch = self.make_cgroup("web"), self.make_cgroup("batch")
        self.record("sh", "-ec", f"echo $$ >{web}/cgroup.procs; ./a 300; "
                    f"echo $$ >{batch}/cgroup.procs; ./a 100")
        self.assert_three_to_one(*(self.samples_by("symbol", spec=[f"cgroup:*-{name}"])["alpha"]
                                   for name in ("web", "batch")))


class Kernel(AttributionTest):
    def work(self, kind, **options):
        return self.record(workload("kernel_work"), kind, **options)

    @needs_root
    def test_kernel_functions_are_those_of_kallsyms(self):
        self.work("zero")
        found = Counter({row.symbol: row.samples for row in self.rows() if row.image == KERNEL})
        known = {line.split()[2] for line in Path("/proc/kallsyms").read_text().splitlines()}
        self.assertGreater(sum(found.values()), 1000)
        self.assertLessEqual(set(found), known)
        self.assertRegex(found.most_common(1)[0][0], "zero|clear|stos|memset")

    @needs_root
    @needs("unshare")
    def test_the_kept_copy_of_kallsyms_is_roots_and_never_stale(self):
        if self.run_command("unshare", "--mount", "true", status=None).returncode:
            self.skipTest("needs mount namespaces")
        if not all((state.parent / "notes/.note.gnu.build-id").exists()
                   for state in Path("/sys/module").glob("*/initstate")):
            self.skipTest("needs a build id in every loaded module")
        done = self.run_command("unshare", "--mount", "sh", "-ec", """
            mount -t tmpfs none /run
            operf -d first "$0" zero
            stat -c %a /run/opscope/kallsyms
            head -n 1 /run/opscope/kallsyms
            sed -i '100,$s/ \\([tT]\\) \\([a-z]\\)/ \\1 kept_\\2/' /run/opscope/kallsyms
            operf -d second "$0" zero
            head -n 1 /run/opscope/kallsyms
            sed -i '1s/^./x/' /run/opscope/kallsyms
            operf -d third "$0" zero""", workload("kernel_work"))
        mode, version, later_version = done.stdout.splitlines()
        self.assertEqual(mode, "400")
        used = ["kept_" in self.run_command("opreport", "-l", f"--session-dir={name}").stdout
                for name in ("first", "second", "third")]
        # Someone else may load a BPF program in between.
        self.assertEqual(used, [False, later_version == version, False])

    def test_the_vdso_has_names(self):
        self.work("vdso")
        rows = [row for row in self.rows() if row.image.startswith("[vdso]")]
        self.assertGreater(sum(row.samples for row in rows), 200)
        self.assertRegex(rows[0].symbol, r"clock_gettime|^\[vdso\]\+0x")

    @needs_root
    def test_bpf_programs_that_come_and_go(self):
        settings = Path("/proc/sys/net/core")
        if (self.work("bpf", status=None).returncode == CANNOT_HERE or
                any(path.read_text() == "0\n" for path in settings.glob("bpf_jit_[ek]*"))):
            self.skipTest("BPF programs are not loaded, compiled and named here")
        found = {row.symbol.split("_")[-1]: row.samples for row in self.rows()
                 if row.symbol.startswith("bpf_prog_") and row.image != KERNEL}
        self.assert_three_to_one(found.get("first", 0), found.get("second", 0))

    @needs_root
    def test_a_user_is_told_that_the_kernel_is_left_out(self):
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
            self.skipTest("perf_event_paranoid is not 2")
        self.folder.chmod(0o777)
        self.assertRegex(self.work("zero", user=NOBODY).stderr, "kernel.*perf_event_paranoid")

    @needs_root
    @needs("unshare")
    def test_a_kernel_that_hides_its_addresses_gets_no_names(self):
        hidden = self.folder / "kallsyms"
        hidden.write_text("0000000000000000 T _text\n0000000000000000 T read_zero\n")
        self.run_command("unshare", "--mount", "sh", "-ec", "mount --bind kallsyms /proc/kallsyms; "
                         f"operf {workload('kernel_work')} zero")
        self.assertEqual([row.symbol for row in self.rows() if KERNEL in row.image],
                         ["/no-vmlinux"])
        self.assertIn("kptr_restrict", self.run_command("opreport", "-l").stderr)


class Views(AttributionTest):
    def test_every_view_has_the_same_total(self):
        self.record("-g", "sh", "-c", f"{workload('kernel_work')} zero; {spinner('alpha', '-s')}")
        total = self.document()["columns"][0]["samples"]
        self.assertGreater(total, 300)
        for view in ([], ["-l"], ["-lg"], ["-d"], ["-c"], ["-l", "--merge=lib"]):
            rows = self.document("--threshold=0", *view)["rows"]
            self.assertEqual(sum(row["counts"][0]["samples"] for row in rows), total, view)

    def test_odd_bytes_in_paths_threads_and_symbols_stay_text(self):
        odd = "a b'\";\n\x1b[31m\udcff<&"
        program = self.folder / f"path {odd}"
        self.run_command("objcopy", "--redefine-sym", f"first=symbol {odd}", workload("lives"),
                         program)
        done = self.record("-g", program, "rename", odd, "plain")
        plain = odd.replace("\udcff", "\ufffd")
        self.assert_told_apart((f"path {plain}", f"symbol {plain}"), (f"path {plain}", "second"))
        self.assertNotIn("second", self.samples_by("symbol", spec=["comm:a b*"]))
        self.assertNotIn("\x1b", done.stderr)
        for command in (["opreport"], ["opreport", "-lf"], ["opreport", "-dg"], ["opreport", "-c"],
                        ["opreport", "--tree"], ["opreport", "-lX"], ["opannotate", "--source"],
                        ["opannotate", "--assembly"], ["opexport", "--format=folded"]):
            with self.subTest(command):
                done = self.run_command(*command)
                self.assertIn("a b", done.stdout)
                self.assertNotRegex(done.stdout + done.stderr, "[\x1b\udcff]|;\n.{0,6}\\[31m")
