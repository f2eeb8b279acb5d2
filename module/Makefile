# SPDX-License-Identifier: GPL-2.0-or-later
# Builds the module on its own:
#
#	make [KDIR=KERNEL_BUILD_FOLDER] [OUT=FOLDER] [ARCH=... CROSS_COMPILE=...]
#
# Before Linux 6.13, kbuild writes beside the sources, so OUT gets links to them.

KDIR ?= /lib/modules/$(shell uname -r)/build
SRC ?= $(dir $(lastword $(MAKEFILE_LIST)))
OUT ?= $(SRC)

sources := $(abspath $(SRC))
output := $(abspath $(OUT))
files := $(filter-out %.mod.c,$(subst $(sources)/,,\
	$(wildcard $(sources)/Kbuild $(sources)/*.[ch] $(sources)/*/*.[ch])))

.PHONY: modules clean
modules:
ifneq ($(sources),$(output))
	@mkdir -p $(sort $(dir $(addprefix $(output)/,$(files))))
	@$(foreach file,$(files),ln -sf $(sources)/$(file) $(output)/$(file) &&) true
endif
	$(MAKE) -C '$(KDIR)' M='$(output)' modules

clean:
	$(MAKE) -C '$(KDIR)' M='$(output)' clean
