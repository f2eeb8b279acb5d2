// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/control/server_clients.h"

#include <errno.h>
#include <sys/epoll.h>

#include "daemon/control/channel.h"

#define LISTENER (ROOT_PLACES + OTHERS_PLACES)

static int watch(const struct clients *clients, int fd, uint32_t place)
{
	return epoll_ctl(clients->epoll, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ EPOLLIN | EPOLLRDHUP, { .u32 = place } });
}

struct op_error *clients_init(struct clients *clients, int listener)
{
	*clients = (struct clients){ .listener = listener, .epoll = epoll_create1(EPOLL_CLOEXEC) };
	for (size_t i = 0; i < OP_COUNT_OF(clients->waiting); i++)
		clients->waiting[i] = -1;
	if (clients->epoll < 0 || watch(clients, listener, LISTENER) < 0)
		return op_error_from_errno(errno, "cannot watch the control socket");
	return NULL;
}

void clients_deinit(struct clients *clients)
{
	for (size_t i = 0; i < OP_COUNT_OF(clients->waiting); i++)
		op_close(&clients->waiting[i]);
	op_close(&clients->epoll);
}

/* Where all places are taken, a newcomer gets that of one of its own kind. */
static uint32_t choose_place(struct clients *clients, bool is_root)
{
	uint32_t first = is_root ? 0 : ROOT_PLACES;
	uint32_t count = (is_root ? ROOT_PLACES : LISTENER) - first;

	for (uint32_t place = first; place < first + count; place++)
		if (clients->waiting[place] < 0)
			return place;
	return first + clients->evictions++ % count;
}

static void admit(struct clients *clients)
{
	uid_t user;
	int fd = channel_accept(clients->listener, &user);

	if (fd < 0)
		return;

	uint32_t place = choose_place(clients, user == 0);

	op_close(&clients->waiting[place]);
	if (watch(clients, fd, place) == 0)
		clients->waiting[place] = fd;
	else
		close(fd);
}

int clients_take_request(struct clients *clients, bool *is_root, struct op_buffer *request)
{
	struct epoll_event events[LISTENER + 1];
	int count = epoll_wait(clients->epoll, events, OP_COUNT_OF(events), 0);

	/* Those who are here come first, so that no request loses its place. */
	for (int i = 0; i < count; i++) {
		uint32_t place = events[i].data.u32;

		if (place == LISTENER)
			continue;

		OP_AUTO_CLOSE int client = op_steal_fd(&clients->waiting[place]);

		epoll_ctl(clients->epoll, EPOLL_CTL_DEL, client, NULL);
		*is_root = place < ROOT_PLACES;
		/* One who has given up, and was told that it failed, must not be obeyed after all.
		 */
		if (!(events[i].events & EPOLLHUP) && channel_receive(client, request))
			return op_steal_fd(&client);
	}
	admit(clients);
	return -1;
}
