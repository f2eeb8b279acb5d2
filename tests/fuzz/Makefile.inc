# SPDX-License-Identifier: GPL-2.0-or-later
EXTRA_DIST += tests/fuzz/__init__.py tests/fuzz/seeds.py tests/fuzz/corpus

if BUILD_PP
FUZZ_FILES = \
	tests/fuzz/eh_frame.c \
	tests/fuzz/exidx.c \
	tests/fuzz/fuzz.c \
	tests/fuzz/fuzz.h \
	tests/fuzz/jit.c \
	tests/fuzz/sessions.c \
	tests/fuzz/sources.c \
	tests/fuzz/texts.c
FUZZ_LINK = daemon/librecorder.la pp/libpp.la
# tests/fuzz/sources.c stands in for these.
FUZZ_WRAPS = $(addprefix -Wl$(comma)--wrap=,committer_prepare committer_submit committer_backlog \
	committer_is_failing broker_read_proc broker_mapped_file setmntent)
comma = ,

check_PROGRAMS += tests/fuzz/replay
tests_fuzz_replay_SOURCES = tests/fuzz/replay.c $(FUZZ_FILES)
tests_fuzz_replay_LDADD = $(FUZZ_LINK)
tests_fuzz_replay_LDFLAGS = $(AM_LDFLAGS) $(FUZZ_WRAPS)

# Only scripts/fuzz builds this one, with clang.
EXTRA_PROGRAMS = tests/fuzz/libfuzzer
tests_fuzz_libfuzzer_SOURCES = tests/fuzz/libfuzzer.c $(FUZZ_FILES)
tests_fuzz_libfuzzer_LDADD = $(FUZZ_LINK)
tests_fuzz_libfuzzer_LDFLAGS = $(AM_LDFLAGS) $(FUZZ_WRAPS) -fsanitize=fuzzer
endif
