# SPDX-License-Identifier: GPL-2.0-or-later
pp_libpp_la_SOURCES += \
	pp/view/annotate.c \
	pp/view/annotate.h \
	pp/view/annotate_assembly.c \
	pp/view/annotate_source.c \
	pp/view/diff.c \
	pp/view/gzip.c \
	pp/view/heading.c \
	pp/view/hints.c \
	pp/view/html/code.c \
	pp/view/html/describe.c \
	pp/view/html/heat.c \
	pp/view/html/heat.h \
	pp/view/html/html.h \
	pp/view/html/page.c \
	pp/view/html/stacks.c \
	pp/view/images.c \
	pp/view/json.c \
	pp/view/line.c \
	pp/view/live.c \
	pp/view/output.c \
	pp/view/output.h \
	pp/view/output_tree.c \
	pp/view/own_recorder.c \
	pp/view/own_recorder.h \
	pp/view/preamble.c \
	pp/view/row_names.c \
	pp/view/row_names.h \
	pp/view/sessions.c \
	pp/view/symbols.c \
	pp/view/timeline.c \
	pp/view/views.h \
	pp/view/xml.c \
	pp/view/xml_writer.c \
	pp/view/xml_writer.h

# The scripts of the HTML page become one module, in this order.
PAGE_JS = \
	pp/view/html/page/format.js \
	pp/view/html/page/noise.js \
	pp/view/html/page/profile.js \
	pp/view/html/page/groups.js \
	pp/view/html/page/selection.js \
	pp/view/html/page/frames.js \
	pp/view/html/page/search.js \
	pp/view/html/page/colours.js \
	pp/view/html/page/flame.js \
	pp/view/html/page/timeline.js \
	pp/view/html/page/cells.js \
	pp/view/html/page/columns.js \
	pp/view/html/page/table.js \
	pp/view/html/page/detail.js \
	pp/view/html/page/code.js \
	pp/view/html/page/summary.js \
	pp/view/html/page/address.js \
	pp/view/html/page/main.js
PAGE_FILES = pp/view/html/page/page.html pp/view/html/page/page.css $(PAGE_JS)
EXTRA_DIST += $(PAGE_FILES) pp/view/html/page/.eslintrc.json

nodist_pp_libpp_la_SOURCES = pp/view/html/embedded.c
CLEANFILES += pp/view/html/embedded.c

pp/view/html/embedded.c: $(PAGE_FILES) pp/view/Makefile.inc
	$(AM_V_GEN)$(MKDIR_P) $(@D) && ( set -e; cd $(srcdir); \
		embed() { \
			echo "const char pp_page_$$1[] = {"; shift; \
			od -An -v -to1 "$$@" | sed "s/ \([0-7][0-7]*\)/'\\\\\1',/g"; \
			echo '0 };'; \
		}; \
		echo '#include "pp/view/html/html.h"'; \
		embed markup pp/view/html/page/page.html; \
		embed style pp/view/html/page/page.css; \
		embed script $(PAGE_JS) ) >$@.new && mv $@.new $@
