/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The daemon's life: it answers opcontrol, while its threads record, until it is told to end. */
#ifndef OP_DAEMON_CONTROL_SERVER_H
#define OP_DAEMON_CONTROL_SERVER_H

#include "daemon/recorder/recorder.h"

/* `signals` is a signalfd. SIGHUP reopens the log and the session; any other ends the daemon. */
OP_MUST_CHECK struct op_error *server_run(struct recorder *recorder, int listener, int signals);

#endif
