// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/broker/run_folder.h"

#include "libop/base/file.h"

struct op_error *run_folder_make(void)
{
	/* The session's umask would keep other users from the sockets. */
	if (mkdir(RUN_FOLDER, 0755) == 0)
		chmod(RUN_FOLDER, 0755);
	return op_file_make_directories(RUN_FOLDER, 0755);
}
