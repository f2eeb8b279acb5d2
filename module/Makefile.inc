# SPDX-License-Identifier: GPL-2.0-or-later
EXTRA_DIST += module/Kbuild module/Makefile module/dkms.conf module/arch module/backend \
	module/coprocessor \
	$(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/module/*.[ch]))

if BUILD_MODULE
kernelmodule_DATA = kbuild/oprofile.ko

# Only kbuild knows whether it is up to date. Our own CC and CFLAGS must not reach it.
kbuild/oprofile.ko: MAKEOVERRIDES =
kbuild/oprofile.ko:
	$(AM_V_GEN)$(MAKE) --no-print-directory -f $(srcdir)/module/Makefile KDIR='$(KERNEL_DIR)' \
		OUT=kbuild $(KERNEL_CROSS_FLAGS) $(KERNEL_MAKE_FLAGS)

install-data-hook: update-module-index
update-module-index: install-kernelmoduleDATA
	case '$(DESTDIR)$(kernelmoduledir)' in /lib/modules/*) depmod '$(KERNEL_RELEASE)';; esac
endif

.PHONY: kbuild/oprofile.ko update-module-index clean-module
clean-local: clean-module
clean-module:
	rm -rf kbuild
