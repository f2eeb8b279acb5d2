# SPDX-License-Identifier: GPL-2.0-or-later
EXTRA_DIST += tests/run.py tests/unit/unit.h tests/cli tests/support tests/vm tests/workloads
EXTRA_DIST += tests/formats tests/install

# A unit test is a cmocka program, added to check_PROGRAMS beside the code that it tests.
if HAVE_CMOCKA
check_PROGRAMS += tests/unit/base
tests_unit_base_LDADD = libop/libbase.la $(CMOCKA_LIBS)
endif

# The tests use the commands as installed, from a staging folder.
TEST_PREFIX = $(abs_builddir)/stage$(prefix)
TEST_FLAGS = --suite=unit --suite=cli

# `all` runs a second make, which must be done before this one builds the same libraries.
.PHONY: stage run-tests stage-threads run-thread-tests
stage: all
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) -s $(check_PROGRAMS)
	$(AM_V_GEN)$(MAKE) $(AM_MAKEFLAGS) -s install DESTDIR=$(abs_builddir)/stage \
		LIBTOOLFLAGS=--no-warnings

check-local:
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) -s stage
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) run-tests

run-tests:
	$(PYTHON) -B $(srcdir)/tests/run.py --prefix=$(TEST_PREFIX) \
		$(addprefix --unit-program=$(abs_builddir)/,$(filter tests/unit/%,$(check_PROGRAMS))) \
		$(TEST_FLAGS)

CLEANFILES += test-seconds.json

# A copy of this build's stage, in which the programs that have threads are under ThreadSanitizer.
# GCC warns of each fence, which ThreadSanitizer ignores, so warnings are not errors there.
THREADED_COMMANDS = daemon/operf daemon/oprofiled
THREAD_TESTS = cli.test_stacks. cli.test_jit. cli.test_opcontrol.Actions cli.test_replay. \
	$(addprefix --leave-out=,$(FULL_SPEED_TESTS))
# These need a recorder that keeps up, and ThreadSanitizer makes it several times slower.
FULL_SPEED_TESTS = test_no_loss_ test_a_recorder_that_falls_behind test_a_wait_whose_waking \
	RealPrograms

threads/Makefile:
	$(AM_V_GEN)$(MKDIR_P) threads && cd threads && $(abs_top_srcdir)/configure --quiet \
		--prefix=$(prefix) --disable-pp --enable-sanitizers=thread CC='$(CC)' CFLAGS='-O1 -g1'

stage-threads: threads/Makefile
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) -C threads $(THREADED_COMMANDS)
	$(AM_V_at)rm -rf threads/stage && cp -R stage threads/stage
	$(AM_V_GEN)cp $(addprefix threads/,$(THREADED_COMMANDS)) threads/stage$(bindir)

run-thread-tests:
	$(PYTHON) -B $(srcdir)/tests/run.py --prefix=$(abs_builddir)/threads/stage$(prefix) \
		--label=tsan: --suite=cli $(THREAD_TESTS)

# For clang-tidy and clangd.
CLEANFILES += compile_flags.txt
compile_flags.txt: Makefile $(BUILT_SOURCES)
	$(AM_V_GEN)printf '%s\n' -std=gnu11 -I$(abs_builddir) -I$(abs_top_srcdir) \
		-I$(abs_top_srcdir)/libop/counters $(AM_CPPFLAGS) -DSOURCE_EVENTS='""' >$@

clean-local:
	rm -rf stage threads
