// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Owning the PMU and its overflow interrupt. We bind to the PMU's device like the kernel's own
 * driver would, so the driver core sees to it that only one of us has it.
 *
 * A device has one per-CPU interrupt, or one shared peripheral interrupt (SPI) for each of its
 * CPUs. A board with two kinds of core has two devices.
 */
#include <linux/irq.h>
#include <linux/module.h>
#include <linux/of.h>
#include <linux/platform_device.h>

#include "armv7.h"

static const struct of_device_id pmu_ids[] = {
	{ .compatible = "arm,cortex-a5-pmu" },	{ .compatible = "arm,cortex-a7-pmu" },
	{ .compatible = "arm,cortex-a8-pmu" },	{ .compatible = "arm,cortex-a9-pmu" },
	{ .compatible = "arm,cortex-a12-pmu" }, { .compatible = "arm,cortex-a15-pmu" },
	{ .compatible = "arm,cortex-a17-pmu" }, {},
};

static struct platform_driver pmu_driver = {
	.driver = { .name = "oprofile-armv7", .of_match_table = pmu_ids },
};

/* 0 for a CPU that has none. Its address also serves as the interrupt's cookie. */
static DEFINE_PER_CPU(int, cpu_irq);
static int percpu_irq;
static irq_handler_t overflow_handler;
static int bind_error;

bool op_armv7_needs_secure_access;

static int take_percpu_irq(int irq)
{
	unsigned int cpu;
	int error;

	if (percpu_irq)
		return irq == percpu_irq ? 0 : -EINVAL;
	error = request_percpu_irq(irq, overflow_handler, KBUILD_MODNAME, &cpu_irq);
	if (error)
		return error;
	percpu_irq = irq;
	for_each_possible_cpu(cpu)
		per_cpu(cpu_irq, cpu) = irq;
	return 0;
}

/* Without an interrupt-affinity property, the interrupts are listed in the order of the CPUs. */
static int cpu_of_spi(struct platform_device *device, unsigned int index)
{
	struct device_node *node =
		of_parse_phandle(device->dev.of_node, "interrupt-affinity", index);
	int cpu = node ? of_cpu_node_to_id(node) : index;

	of_node_put(node);
	return cpu;
}

static int take_spi(int irq, int cpu)
{
	const unsigned long flags =
		IRQF_PERCPU | IRQF_NOBALANCING | IRQF_NO_THREAD | IRQF_NO_AUTOEN;
	int error;

	/* The kernel may have been told to use fewer CPUs than the board has. */
	if (cpu < 0 || cpu >= nr_cpu_ids || !cpu_possible(cpu))
		return 0;
	if (per_cpu(cpu_irq, cpu))
		return -EINVAL;
	error = request_irq(irq, overflow_handler, flags, KBUILD_MODNAME,
			    per_cpu_ptr(&cpu_irq, cpu));
	if (!error)
		per_cpu(cpu_irq, cpu) = irq;
	return error;
}

/* Binds even after an error, which op_armv7_irq_init() reports and undoes for all devices. */
static int bind_pmu(struct platform_device *device)
{
	int count = platform_irq_count(device);
	int i;

	if (of_property_read_bool(device->dev.of_node, "secure-reg-access"))
		op_armv7_needs_secure_access = true;
	for (i = 0; i < count && !bind_error; i++) {
		int irq = platform_get_irq(device, i);

		if (irq < 0)
			bind_error = irq;
		else if (irq_is_percpu_devid(irq))
			bind_error = take_percpu_irq(irq);
		else
			bind_error = take_spi(irq, cpu_of_spi(device, i));
	}
	return 0;
}

static int explain_no_device(void)
{
	struct device_node *node = of_find_matching_node(NULL, pmu_ids);
	bool exists = node && of_device_is_available(node);

	of_node_put(node);
	if (!exists) {
		pr_info("armv7: the device tree has no ARMv7 PMU\n");
		return -ENODEV;
	}
	pr_info("armv7: the kernel's own driver has the PMU; to free it, boot with initcall_blacklist=armv7_pmu_driver_init\n");
	return -EBUSY;
}

static int check_every_cpu_has_irq(void)
{
	unsigned int cpu;

	for_each_online_cpu(cpu) {
		if (!per_cpu(cpu_irq, cpu)) {
			pr_warn("armv7: the PMU counts but never interrupts: the device tree gives CPU %u no interrupt\n",
				cpu);
			return -ENXIO;
		}
	}
	return 0;
}

int op_armv7_irq_init(irq_handler_t handler)
{
	int error;

	overflow_handler = handler;
	error = platform_driver_probe(&pmu_driver, bind_pmu);
	if (error)
		return error == -ENODEV ? explain_no_device() : error;
	if (bind_error)
		pr_warn("armv7: cannot take the PMU's interrupt (%pe)\n", ERR_PTR(bind_error));
	error = bind_error ?: check_every_cpu_has_irq();
	if (error)
		op_armv7_irq_deinit();
	return error;
}

void op_armv7_irq_deinit(void)
{
	unsigned int cpu;

	if (percpu_irq)
		free_percpu_irq(percpu_irq, &cpu_irq);
	for_each_possible_cpu(cpu) {
		int *irq = per_cpu_ptr(&cpu_irq, cpu);

		if (*irq && *irq != percpu_irq)
			free_irq(*irq, irq);
	}
	platform_driver_unregister(&pmu_driver);
}

static void enable_here(void *unused)
{
	enable_percpu_irq(percpu_irq, IRQ_TYPE_NONE);
}

static void disable_here(void *unused)
{
	disable_percpu_irq(percpu_irq);
}

int op_armv7_irq_enable(unsigned int cpu)
{
	int irq = per_cpu(cpu_irq, cpu);
	int error;

	if (!irq)
		return -ENXIO;
	if (irq == percpu_irq)
		return smp_call_function_single(cpu, enable_here, NULL, true);
	error = irq_force_affinity(irq, cpumask_of(cpu));
	if (error && num_possible_cpus() > 1)
		return error;
	enable_irq(irq);
	return 0;
}

void op_armv7_irq_disable(unsigned int cpu)
{
	int irq = per_cpu(cpu_irq, cpu);

	if (irq == percpu_irq)
		smp_call_function_single(cpu, disable_here, NULL, true);
	else
		disable_irq(irq);
}
