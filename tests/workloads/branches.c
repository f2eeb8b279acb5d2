// SPDX-License-Identifier: GPL-2.0-or-later
/* Both branches of choose() are on one line, so only discriminators tell them apart. */
static volatile int sink;

static __attribute__((noinline)) int often(int n)
{
	return sink += n;
}

static __attribute__((noinline)) int seldom(int n)
{
	return sink ^= n;
}

__attribute__((noinline)) int choose(int n)
{
	return n % 16 ? often(n) + 1 : seldom(n) * 3;
}

int main(int argc, char **argv)
{
	return choose(argc) == 0 && !argv;
}
