// SPDX-License-Identifier: GPL-2.0-or-later
// Calls functions a known number of times with known arguments: itself, in a thread, in a child.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noipa))

namespace app
{
APART void take(long, long)
{
}

APART void give(int)
{
}

APART void give(char, long)
{
}
}

extern "C" {
APART void often(void)
{
	for (int i = 0; i < 50; i++)
		app::take(3, 2);
}

APART void *seldom(void *)
{
	app::take(1000, 7);
	app::take(-1, 7);
	return nullptr;
}

APART void in_child(void)
{
	app::take(20, 1);
	app::give('a', 1);
}
}

int main()
{
	pthread_t thread;

	often();
	pthread_create(&thread, nullptr, seldom, nullptr);
	pthread_join(thread, nullptr);
	if (!fork()) {
		in_child();
		_exit(0);
	}
	wait(nullptr);
}
