# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += daemon/librecorder.la
daemon_librecorder_la_SOURCES = \
	daemon/attribute/address_space.c \
	daemon/attribute/address_space.h \
	daemon/attribute/cgroups.c \
	daemon/attribute/cgroups.h \
	daemon/attribute/family.c \
	daemon/attribute/family.h \
	daemon/attribute/image.c \
	daemon/attribute/image.h \
	daemon/attribute/image_set.c \
	daemon/attribute/image_set.h \
	daemon/attribute/locator.c \
	daemon/attribute/locator.h \
	daemon/attribute/process_table.c \
	daemon/attribute/process_table.h \
	daemon/attribute/processes.c \
	daemon/attribute/processes.h \
	daemon/attribute/procfs.c \
	daemon/attribute/procfs.h \
	daemon/attribute/resync.c \
	daemon/attribute/resync.h \
	daemon/attribute/sample.h \
	daemon/commit/bpf_programs.c \
	daemon/commit/bpf_programs.h \
	daemon/commit/committer.c \
	daemon/commit/committer.h \
	daemon/commit/image_cache.c \
	daemon/commit/image_cache.h \
	daemon/commit/image_copy.c \
	daemon/commit/image_copy.h \
	daemon/commit/image_use.c \
	daemon/commit/image_use.h \
	daemon/commit/kallsyms.c \
	daemon/commit/kallsyms.h \
	daemon/commit/kallsyms_file.c \
	daemon/commit/kallsyms_file.h \
	daemon/commit/kernel_frames.c \
	daemon/commit/kernel_frames.h \
	daemon/commit/kernel_map.c \
	daemon/commit/kernel_map.h \
	daemon/commit/session.c \
	daemon/commit/session.h \
	daemon/commit/upkeep.c \
	daemon/commit/upkeep.h \
	daemon/control/actions.c \
	daemon/control/actions.h \
	daemon/control/channel.c \
	daemon/control/channel.h \
	daemon/control/daemonrc.c \
	daemon/control/daemonrc.h \
	daemon/control/server.c \
	daemon/control/server.h \
	daemon/control/server_clients.c \
	daemon/control/server_clients.h \
	daemon/jit/code_file.c \
	daemon/jit/code_file.h \
	daemon/jit/code_map.c \
	daemon/jit/code_map.h \
	daemon/jit/jits.c \
	daemon/jit/jits.h \
	daemon/jit/runtime.c \
	daemon/jit/runtime.h \
	daemon/link.c \
	daemon/link.h \
	daemon/opener.c \
	daemon/opener.h \
	daemon/privilege/access.c \
	daemon/privilege/access.h \
	daemon/privilege/accounts.c \
	daemon/privilege/accounts.h \
	daemon/privilege/requests.c \
	daemon/privilege/requests.h \
	daemon/privilege/sandbox.h \
	daemon/privilege/sandbox_calls.c \
	daemon/privilege/sandbox_files.c \
	daemon/privilege/serve_kernel_symbols.c \
	daemon/privilege/serve_processes.c \
	daemon/privilege/serve_readers.c \
	daemon/privilege/serve_session.c \
	daemon/privilege/split.c \
	daemon/privilege/split.h \
	daemon/reader/client.c \
	daemon/reader/client.h \
	daemon/reader/confine.c \
	daemon/reader/confine.h \
	daemon/reader/protocol.c \
	daemon/reader/protocol.h \
	daemon/recorder.c \
	daemon/recorder.h \
	daemon/retention.c \
	daemon/retention.h \
	daemon/rotation.c \
	daemon/rotation.h \
	daemon/safe_path.c \
	daemon/safe_path.h \
	daemon/session_dir.c \
	daemon/session_dir.h \
	daemon/settings.c \
	daemon/settings.h \
	daemon/slice.c \
	daemon/slice.h \
	daemon/source/capture.c \
	daemon/source/capture.h \
	daemon/source/coprocessor.c \
	daemon/source/coprocessor.h \
	daemon/source/manifest.c \
	daemon/source/manifest.h \
	daemon/source/module.c \
	daemon/source/module.h \
	daemon/source/module_setup.c \
	daemon/source/module_setup.h \
	daemon/source/oprofilefs.c \
	daemon/source/oprofilefs.h \
	daemon/source/perf.c \
	daemon/source/perf.h \
	daemon/source/perf_attach.c \
	daemon/source/perf_attach.h \
	daemon/source/perf_backlog.c \
	daemon/source/perf_backlog.h \
	daemon/source/perf_counters.c \
	daemon/source/perf_counters.h \
	daemon/source/perf_hotplug.c \
	daemon/source/perf_hotplug.h \
	daemon/source/perf_members.c \
	daemon/source/perf_members.h \
	daemon/source/perf_merge.c \
	daemon/source/perf_merge.h \
	daemon/source/perf_multiplex.c \
	daemon/source/perf_multiplex.h \
	daemon/source/perf_notes.c \
	daemon/source/perf_notes.h \
	daemon/source/perf_off_cpu.c \
	daemon/source/perf_off_cpu.h \
	daemon/source/perf_open.c \
	daemon/source/perf_overlap.c \
	daemon/source/perf_overlap.h \
	daemon/source/perf_period.c \
	daemon/source/perf_period.h \
	daemon/source/perf_records.c \
	daemon/source/perf_records.h \
	daemon/source/perf_relay.c \
	daemon/source/perf_relay.h \
	daemon/source/perf_ring.c \
	daemon/source/perf_ring.h \
	daemon/source/perf_sideband.c \
	daemon/source/perf_sideband.h \
	daemon/source/perf_sizes.c \
	daemon/source/perf_sizes.h \
	daemon/source/perf_stacks.c \
	daemon/source/perf_stacks.h \
	daemon/source/perf_unsampled.c \
	daemon/source/perf_unsampled.h \
	daemon/source/replay.c \
	daemon/source/replay.h \
	daemon/source/source.c \
	daemon/source/source.h \
	daemon/source/stream.c \
	daemon/source/stream.h \
	daemon/source/stream_order.c \
	daemon/source/stream_order.h \
	daemon/source/stream_origin.c \
	daemon/source/stream_units.c \
	daemon/source/stream_units.h \
	daemon/tally.c \
	daemon/tally.h \
	daemon/unwind/abreast.c \
	daemon/unwind/abreast.h \
	daemon/unwind/brief_cache.c \
	daemon/unwind/brief_cache.h \
	daemon/unwind/code_cache.c \
	daemon/unwind/code_cache.h \
	daemon/unwind/kernel_functions.c \
	daemon/unwind/kernel_functions.h \
	daemon/unwind/power_chain.c \
	daemon/unwind/power_chain.h \
	daemon/unwind/rule_cache.c \
	daemon/unwind/rule_cache.h \
	daemon/unwind/unwinder.c \
	daemon/unwind/unwinder.h \
	daemon/unwind/waits.c \
	daemon/unwind/waits.h

# None of these links an object-file library: only the image reader does.
RECORDER_LINK = daemon/librecorder.la cli/libcli.la libop/libstore.la libop/libstream.la \
	libop/libframes.la libop/libperf.la libop/libevents.la libop/libimage_base.la libop/libbase.la

bin_PROGRAMS += daemon/opcontrol daemon/operf daemon/oprofiled
dist_man_MANS += docs/man/opcontrol.1 docs/man/operf.1 docs/man/oprofiled.1
daemon_opcontrol_LDADD = $(RECORDER_LINK)
daemon_operf_LDADD = $(RECORDER_LINK)
daemon_oprofiled_LDADD = $(RECORDER_LINK)

pkglibexec_PROGRAMS += daemon/opscope-reader
daemon_opscope_reader_SOURCES = daemon/reader/main.c daemon/reader/rules.c daemon/reader/rules.h
daemon_opscope_reader_LDADD = daemon/librecorder.la cli/libcli.la libop/librules.la \
	libop/libsymbols.la libop/libframes.la libop/libbase.la

check_PROGRAMS += tests/tools/checked_operf
tests_tools_checked_operf_SOURCES = tests/tools/checked_operf.c daemon/operf.c
tests_tools_checked_operf_LDADD = $(RECORDER_LINK)
tests_tools_checked_operf_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=op_unwind,--wrap=perf_stacks_take

check_PROGRAMS += tests/tools/skidding_operf
tests_tools_skidding_operf_SOURCES = tests/tools/skidding_operf.c daemon/operf.c
tests_tools_skidding_operf_LDADD = $(RECORDER_LINK)
tests_tools_skidding_operf_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=perf_stacks_take

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/perf_stacks
tests_unit_perf_stacks_LDADD = $(RECORDER_LINK) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/code_file tests/unit/kernel_map tests/unit/privilege tests/unit/relay
check_PROGRAMS += tests/unit/weights
tests_unit_weights_LDADD = $(RECORDER_LINK) $(CMOCKA_LIBS)
tests_unit_weights_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=ioctl
tests_unit_code_file_LDADD = $(RECORDER_LINK) $(CMOCKA_LIBS)
tests_unit_relay_LDADD = $(RECORDER_LINK) $(CMOCKA_LIBS)
tests_unit_relay_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=perf_records_take
tests_unit_kernel_map_LDADD = $(RECORDER_LINK) $(CMOCKA_LIBS)
tests_unit_privilege_LDADD = $(RECORDER_LINK) $(CMOCKA_LIBS)
endif
