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

check_PROGRAMS += tests/fuzz/replay
tests_fuzz_replay_SOURCES = tests/fuzz/replay.c $(FUZZ_FILES)
tests_fuzz_replay_LDADD = $(FUZZ_LINK)

# Only scripts/fuzz builds this one, with clang.
EXTRA_PROGRAMS = tests/fuzz/libfuzzer
tests_fuzz_libfuzzer_SOURCES = tests/fuzz/libfuzzer.c $(FUZZ_FILES)
tests_fuzz_libfuzzer_LDADD = $(FUZZ_LINK)
tests_fuzz_libfuzzer_LDFLAGS = $(AM_LDFLAGS) -fsanitize=fuzzer
endif
