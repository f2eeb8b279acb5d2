# SPDX-License-Identifier: GPL-2.0-or-later
nobase_dist_pkgdata_DATA += \
	events/arm/armv7-ca15/events \
	events/arm/armv7-ca15/unit_masks \
	events/arm/armv7-ca5/events \
	events/arm/armv7-ca5/unit_masks \
	events/arm/armv7-ca7/events \
	events/arm/armv7-ca7/unit_masks \
	events/arm/armv7-ca9/events \
	events/arm/armv7-ca9/unit_masks \
	events/arm/armv7-common/events \
	events/arm/armv7-common/unit_masks \
	events/arm/armv7/events \
	events/arm/armv7/unit_masks \
	events/arm/armv8-ca53/events \
	events/arm/armv8-ca53/unit_masks \
	events/arm/armv8-ca57/events \
	events/arm/armv8-ca57/unit_masks \
	events/arm/armv8-pmuv3-common/events \
	events/arm/armv8-pmuv3-common/unit_masks \
	events/cpu_types \
	events/i386/arch_perfmon/events \
	events/i386/arch_perfmon/unit_masks \
	events/ppc64/architected_events_v1/events \
	events/ppc64/architected_events_v1/unit_masks \
	events/ppc64/cell-be/events \
	events/ppc64/cell-be/unit_masks \
	events/riscv/sbi/events \
	events/riscv/sbi/unit_masks \
	events/x86-64/generic/events \
	events/x86-64/generic/unit_masks
