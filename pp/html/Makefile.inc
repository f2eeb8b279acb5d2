# SPDX-License-Identifier: GPL-2.0-or-later
# The scripts become one module, in this order.
PAGE_JS = \
	pp/html/page/format.js \
	pp/html/page/noise.js \
	pp/html/page/profile.js \
	pp/html/page/selection.js \
	pp/html/page/frames.js \
	pp/html/page/colours.js \
	pp/html/page/flame.js \
	pp/html/page/timeline.js \
	pp/html/page/table.js \
	pp/html/page/detail.js \
	pp/html/page/code.js \
	pp/html/page/summary.js \
	pp/html/page/main.js
PAGE_FILES = pp/html/page/page.html pp/html/page/page.css $(PAGE_JS)
EXTRA_DIST += $(PAGE_FILES) pp/html/page/.eslintrc.json tests/bench/page_load.py

if BUILD_PP
noinst_LTLIBRARIES += pp/libhtml.la
pp_libhtml_la_SOURCES = \
	pp/html/code.c \
	pp/html/describe.c \
	pp/html/heat.c \
	pp/html/heat.h \
	pp/html/html.h \
	pp/html/page.c \
	pp/html/stacks.c
nodist_pp_libhtml_la_SOURCES = pp/html/embedded.c
CLEANFILES += pp/html/embedded.c

pp/html/embedded.c: $(PAGE_FILES) pp/html/Makefile.inc
	$(AM_V_GEN)$(MKDIR_P) $(@D) && ( set -e; cd $(srcdir); \
		embed() { \
			echo "const char pp_page_$$1[] = {"; shift; \
			od -An -v -to1 "$$@" | sed "s/ \([0-7][0-7]*\)/'\\\\\1',/g"; \
			echo '0 };'; \
		}; \
		echo '#include "pp/html/html.h"'; \
		embed markup pp/html/page/page.html; \
		embed style pp/html/page/page.css; \
		embed script $(PAGE_JS) ) >$@.new && mv $@.new $@
endif
