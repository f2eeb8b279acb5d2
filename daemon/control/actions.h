/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What opcontrol does, once it knows its settings. */
#ifndef OP_DAEMON_CONTROL_ACTIONS_H
#define OP_DAEMON_CONTROL_ACTIONS_H

#include "daemon/recorder/settings.h"

struct control {
	/* The daemonrc, and the file that changes wait in while its daemon runs. */
	char *config;
	char *pending_config;
	/* The saved settings, with those of this command line applied. */
	struct settings settings;
	/* This call of opcontrol, or an earlier one while the daemon ran, has changed a setting. */
	bool changed;
	/* The directory whose daemon and sessions are meant. */
	const char *session_dir;
	/* The saved settings' directory, whose daemon a start with another one replaces. */
	const char *former_session_dir;
	/* The NAME of --save. */
	const char *argument;
	/* The lock that keeps other calls of opcontrol waiting, or -1. */
	int turn;
};

typedef struct op_error *control_action(struct control *control);

control_action control_setup, control_init, control_deinit, control_start_daemon, control_start,
	control_dump, control_stop, control_shutdown, control_reset, control_save,
	control_list_events, control_status;

#endif
