# SPDX-License-Identifier: GPL-2.0-or-later
# bash-completion loads a file by its command's name, so each command gets a link to the one script.
completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = completions/opscope.bash
install-data-local: install-completion-links
uninstall-local: uninstall-completion-links

install-completion-links: install-dist_completionDATA
	for program in $(notdir $(bin_PROGRAMS)); do \
		ln -sf opscope.bash '$(DESTDIR)$(completiondir)'/$$program || exit; \
	done

uninstall-completion-links:
	for program in $(notdir $(bin_PROGRAMS)); do \
		rm -f '$(DESTDIR)$(completiondir)'/$$program; \
	done
