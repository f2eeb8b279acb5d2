// SPDX-License-Identifier: GPL-2.0-or-later
/* opcontrol: reads its command line and the saved settings, and carries out one action. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "cli/help.h"
#include "cli/message.h"
#include "cli/options.h"
#include "daemon/control/actions.h"
#include "daemon/control/channel.h"
#include "daemon/control/daemonrc.h"
#include "daemon/source/module/module.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/events/catalog.h"

/* Longer than one call waits for a daemon that hangs. */
#define TURN_TIMEOUT_SECONDS 150

enum action_trait {
	NEEDS_ROOT = 1,
	TAKES_SETTINGS = 2,
	STARTS = 4,
	/* If the session directory has no daemon, the action is for the machine's only one. */
	SEEKS_DAEMON = 8,
	/* The action takes the session directory's lock unless a daemon has that. */
	LOCKS = 16,
};

static const struct action {
	const char *name;
	char letter;
	const char *value;
	const char *help;
	control_action *carry_out;
	unsigned int traits;
} actions[] = {
	{ "start", 's', NULL, "start sampling, and the daemon if need be", control_start,
	  NEEDS_ROOT | TAKES_SETTINGS | STARTS },
	{ "stop", 't', NULL, "stop sampling; the daemon stays", control_stop,
	  NEEDS_ROOT | SEEKS_DAEMON },
	{ "dump", 'd', NULL, "store every sample taken so far", control_dump, SEEKS_DAEMON },
	{ "shutdown", 'h', NULL, "stop sampling and end the daemon", control_shutdown,
	  NEEDS_ROOT | SEEKS_DAEMON },
	{ "reset", '\0', NULL, "delete the current session", control_reset, LOCKS },
	{ "save", '\0', "NAME", "keep the current session under a name, and begin another",
	  control_save, LOCKS },
	{ "setup", '\0', NULL, "only save the settings", control_setup,
	  NEEDS_ROOT | TAKES_SETTINGS },
	{ "start-daemon", '\0', NULL, "start the daemon, but no sampling", control_start_daemon,
	  NEEDS_ROOT | TAKES_SETTINGS | STARTS },
	{ "init", '\0', NULL, "load the module and mount oprofilefs", control_init, NEEDS_ROOT },
	{ "deinit", '\0', NULL, "shut down, unmount and unload", control_deinit,
	  NEEDS_ROOT | SEEKS_DAEMON },
	{ "list-events", 'l', NULL, "list the events, as ophelp does", control_list_events, 0 },
	{ "status", '\0', NULL, "show the daemon's state and the settings", control_status,
	  SEEKS_DAEMON },
};

enum {
	OPTION_CONFIG = SETTING_COUNT,
	OPTION_HELP,
	FIRST_ACTION
};

static struct poptOption action_options[OP_COUNT_OF(actions) + 1];

static struct poptOption other_options[] = {
	{ "config", '\0', POPT_ARG_STRING, NULL, OPTION_CONFIG, "in place of ~/.oprofile/daemonrc",
	  "FILE" },
	{ "version", 'v', POPT_ARG_NONE, NULL, CLI_OPTION_VERSION, "show the version", NULL },
	{ "help", '?', POPT_ARG_NONE, NULL, OPTION_HELP, "show this", NULL },
	POPT_TABLEEND,
};

static const struct poptOption options_table[] = {
	{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, action_options, 0, "Actions, one at a time:", NULL },
	{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, settings_options, 0,
	  "Settings, which are saved:", NULL },
	{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, other_options, 0, "Other options:", NULL },
	POPT_TABLEEND,
};

struct change {
	enum setting setting;
	const char *value;
};

struct invocation {
	struct cli_options options;
	const struct action *action, *second_action;
	OP_VECTOR(struct change) changes;
	bool sets[SETTING_COUNT];
	const char *config;
	bool status, help;
	struct control control;
};

static const struct action *action_named(const char *name)
{
	const struct action *action = actions;

	while (strcmp(action->name, name) != 0)
		action++;
	return action;
}

static struct op_error *handle_option(void *state, int option, const char *value)
{
	struct invocation *invocation = state;

	if (option < SETTING_COUNT) {
		invocation->sets[option] = true;
		return op_vector_push(&invocation->changes, (struct change){ option, value });
	}
	invocation->help |= option == OPTION_HELP;
	if (option == OPTION_CONFIG)
		invocation->config = value;
	if (option < FIRST_ACTION)
		return NULL;

	const struct action *action = &actions[option - FIRST_ACTION];

	/* Scripts write --setup beside --start, where it adds nothing. */
	if (action->carry_out == control_status)
		invocation->status = true;
	else if (!invocation->action ||
		 (invocation->action->carry_out == control_setup && (action->traits & STARTS)))
		invocation->action = action;
	else if (action != invocation->action &&
		 !(action->carry_out == control_setup && (invocation->action->traits & STARTS)))
		invocation->second_action = action;
	if (value)
		invocation->control.argument = value;
	return NULL;
}

static const char *name_of(enum setting setting)
{
	const struct poptOption *option = settings_options;

	while (option->val != (int)setting)
		option++;
	return option->longName;
}

static struct op_error *choose_action(struct invocation *invocation)
{
	if (invocation->status) {
		invocation->action = action_named("status");
		return NULL;
	}
	if (invocation->second_action)
		return op_error_create(OP_ERROR_INVALID,
				       "--%s and --%s are both actions; give one at a time",
				       invocation->action->name, invocation->second_action->name);
	if (!invocation->action)
		invocation->action = action_named("setup");

	const struct action *action = invocation->action;

	op_vector_for_each(change, &invocation->changes) {
		bool is_for_one_start =
			change->setting == SET_VERBOSE || change->setting == SET_CAPTURE;

		if (change->setting == SET_XEN || change->setting == SET_S390)
			return settings_apply(&invocation->control.settings, change->setting,
					      change->value);
		if (is_for_one_start && !(action->traits & STARTS))
			return op_error_create(OP_ERROR_INVALID,
					       "--%s goes only with --start or --start-daemon",
					       name_of(change->setting));
		if (change->setting != SET_SESSION_DIR && !(action->traits & TAKES_SETTINGS))
			return op_error_create(
				OP_ERROR_INVALID,
				"--%s does not go with --%s; give it alone, or with --start",
				name_of(change->setting), action->name);
	}
	if ((action->traits & NEEDS_ROOT) && geteuid() != 0)
		return op_error_create(
			OP_ERROR_PERMISSION,
			"--%s needs root; use sudo, or profile your own command with 'operf COMMAND'",
			action->name);
	return NULL;
}

static struct op_error *load_settings(struct invocation *invocation)
{
	OP_SCOPED(settings_deinit) struct settings saved = { 0 };
	struct control *control = &invocation->control;

	OP_TRY(invocation->config ? op_file_absolute_path(invocation->config, &control->config) :
				    daemonrc_default_path(&control->config));
	control->pending_config = op_text_format("%s_new", control->config);
	if (!control->pending_config)
		return op_error_no_memory();
	if (daemonrc_is_newer(control->config, control->pending_config))
		cli_warn(
			"%s was edited after the changes that wait in %s, so those are ignored; make them again, or remove that file",
			control->config, control->pending_config);
	else
		control->changed = access(control->pending_config, F_OK) == 0;
	if (control->changed)
		OP_TRY(daemonrc_read(control->pending_config, &control->settings));

	struct settings *current = control->changed ? &saved : &control->settings;

	if (access(control->config, F_OK) == 0)
		OP_TRY(daemonrc_read(control->config, current));
	return op_arena_keep(&control->settings.texts, settings_session_dir(current),
			     &control->former_session_dir);
}

/* Checks the events now, while the user is there, and saves them with all five fields. */
static struct op_error *normalise_events(struct settings *settings)
{
	OP_AUTO(op_catalog_destroy) struct op_catalog *catalog = NULL;
	OP_SCOPED(op_vector_deinit) op_event_list events = { 0 };
	const char *unit_event;

	OP_TRY(op_catalog_create(NULL, &catalog));
	OP_TRY(coprocessor_offer_event(catalog, &unit_event));
	op_vector_for_each(specs, &settings->sampling.events)
		OP_TRY(op_catalog_parse_list(catalog, *specs, 0, &events));
	OP_TRY(op_events_assign(catalog, OP_ASSIGN_FOR_PERF, events.items, events.count));
	settings->sampling.events.count = 0;
	op_vector_for_each(event, &events) {
		OP_AUTO_BUFFER struct op_buffer spec = { 0 };

		op_event_append_spec(&spec, event);
		OP_TRY(op_buffer_check(&spec));
		OP_TRY(settings_apply(settings, SET_EVENT, spec.bytes));
	}
	return NULL;
}

static struct op_error *check_paths(const struct invocation *invocation)
{
	const struct settings *settings = &invocation->control.settings;
	OP_AUTO_FREE char *images =
		strdup(settings->counting.image_filter && invocation->sets[SET_IMAGE] ?
			       settings->counting.image_filter :
			       "");

	for (char *rest = images; rest && *rest;) {
		const char *path = strsep(&rest, ",");

		if (access(path, F_OK) < 0)
			cli_warn(
				"--image: there is no %s yet; only images with exactly such a path are recorded",
				path);
	}
	if (invocation->sets[SET_VMLINUX] && settings->counting.vmlinux &&
	    access(settings->counting.vmlinux, R_OK) < 0)
		return op_error_advise(
			op_error_from_errno(errno, "cannot read %s", settings->counting.vmlinux),
			"the kernel's symbols are named without --vmlinux too");
	return NULL;
}

static struct op_error *apply_changes(struct invocation *invocation)
{
	struct control *control = &invocation->control;
	bool takes_settings = invocation->action->traits & TAKES_SETTINGS;

	if (takes_settings && invocation->sets[SET_EVENT])
		control->settings.sampling.events.count = 0;
	op_vector_for_each(change, &invocation->changes) {
		if (!takes_settings && change->setting != SET_SESSION_DIR)
			continue;
		OP_TRY(settings_apply(&control->settings, change->setting, change->value));
		control->changed |=
			change->setting != SET_VERBOSE && change->setting != SET_CAPTURE;
	}
	control->session_dir = settings_session_dir(&control->settings);
	if (!takes_settings) {
		/* A new directory that waits for the next start is not yet the one in use. */
		if (!invocation->sets[SET_SESSION_DIR] &&
		    channel_daemon_pid(control->former_session_dir))
			control->session_dir = control->former_session_dir;
		return NULL;
	}
	if (control->settings.sampling.events.count &&
	    (invocation->sets[SET_EVENT] || invocation->sets[SET_CALLGRAPH]))
		OP_TRY(normalise_events(&control->settings));
	OP_TRY(check_paths(invocation));
	return settings_check(&control->settings);
}

static struct op_error *seek_daemon(struct invocation *invocation)
{
	OP_AUTO_BUFFER struct op_buffer found = { 0 };
	struct control *control = &invocation->control;

	if (!(invocation->action->traits & SEEKS_DAEMON) || invocation->config ||
	    invocation->sets[SET_SESSION_DIR] || channel_daemon_pid(control->session_dir) ||
	    !channel_find_only_daemon(&found))
		return NULL;
	return op_arena_keep(&control->settings.texts, op_buffer_text(&found),
			     &control->session_dir);
}

/* Two calls at once take turns, so that they never start two daemons or lose a setting. */
static struct op_error *take_turn(int *turn)
{
	OP_TRY(run_folder_make());
	*turn = open(RUN_FOLDER "/opcontrol.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	for (int waited_ms = 0; *turn < 0 || flock(*turn, LOCK_EX | LOCK_NB) < 0; waited_ms += 10) {
		if (errno != EWOULDBLOCK)
			return op_error_from_errno(errno,
						   "cannot lock " RUN_FOLDER "/opcontrol.lock");
		if (waited_ms >= TURN_TIMEOUT_SECONDS * 1000)
			return op_error_create(
				OP_ERROR_BUSY,
				"another opcontrol has been at work for %d s; end it, and try again",
				TURN_TIMEOUT_SECONDS);
		usleep(10000);
	}
	return NULL;
}

static struct op_error *run(struct invocation *invocation, int argc, char **argv)
{
	for (int i = 0; i < (int)OP_COUNT_OF(actions); i++)
		action_options[i] =
			(struct poptOption){ actions[i].name,
					     actions[i].letter,
					     actions[i].value ? POPT_ARG_STRING : POPT_ARG_NONE,
					     NULL,
					     FIRST_ACTION + i,
					     actions[i].help,
					     actions[i].value };
	OP_TRY(cli_options_parse(&invocation->options,
				 &(struct cli_syntax){ options_table, "[ACTION] [SETTING...]",
						       .handle = handle_option },
				 argc, argv, invocation));
	if (invocation->help || argc == 1) {
		/* Eclipse takes help on stderr as proof that opcontrol runs. */
		cli_help_print(invocation->options.table, invocation->options.usage, stderr);
		return NULL;
	}
	if (cli_options_answer(&invocation->options))
		return NULL;
	OP_TRY(cli_options_refuse_arguments(&invocation->options));
	OP_TRY(choose_action(invocation));
	if (invocation->action->traits & NEEDS_ROOT)
		OP_TRY(take_turn(&invocation->control.turn));
	else if ((invocation->action->traits & LOCKS) && geteuid() == 0)
		op_error_destroy(take_turn(&invocation->control.turn));
	OP_TRY(load_settings(invocation));
	OP_TRY(apply_changes(invocation));
	OP_TRY(seek_daemon(invocation));
	return invocation->action->carry_out(&invocation->control);
}

int main(int argc, char **argv)
{
	struct invocation invocation = { .control.turn = -1 };
	struct op_error *error = run(&invocation, argc, argv);

	op_close(&invocation.control.turn);
	free(invocation.control.config);
	free(invocation.control.pending_config);
	settings_deinit(&invocation.control.settings);
	op_vector_deinit(&invocation.changes);
	cli_options_deinit(&invocation.options);
	return cli_finish(error, 1);
}
