// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/committer.h"

#include "cli/message.h"
#include "daemon/system/broker.h"
#include "daemon/system/jobs.h"
#include "libop/base/clock.h"
#include "libop/base/memory.h"

#define MOST_SLICES_WAITING 8
/* Past this, an image is prepared only with its slice. */
#define MOST_IMAGES_WAITING 16384
#define COMMITS_PER_TRIM 8

/* An item of the queue: an image to prepare, or a slice to commit. */
struct item {
	STAILQ_ENTRY(item) link;
	struct image *image;
	struct slice *slice;
};

struct committer {
	struct session *session;
	pthread_t thread;
	bool holds_up_source;
	unsigned int commits;
	atomic_uint waiting_images;

	/* Guards the rest. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	STAILQ_HEAD(, item) items;
	unsigned int waiting_slices;
	/* The last commit's error. Only the commit thread changes it. */
	struct op_error *failure;
	/* The flush to pause at, or 0; and when the flush ended at which the thread last paused. */
	uint64_t pause_at;
	int64_t paused_ns;
	bool is_paused;
	bool is_closing;
};

static void item_destroy(struct item *item)
{
	slice_destroy(item->slice);
	image_release(item->image);
	free(item);
}

static void commit(struct committer *committer, const struct slice *slice)
{
	if (slice_is_empty(slice) && !committer->failure)
		return;

	struct op_error *error = session_commit(committer->session, slice);

	if (error && !committer->failure)
		cli_warn("%s", error->message);
	if (!error && committer->failure)
		cli_note("the session is being written again");
	/* Tables that have grown, and the store's compaction, leave gaps in the heap. */
	if (++committer->commits % COMMITS_PER_TRIM == 0)
		op_memory_return_spare();
	pthread_mutex_lock(&committer->lock);
	op_error_destroy(committer->failure);
	committer->failure = error;
	pthread_mutex_unlock(&committer->lock);
}

/* NULL when the thread is to end. */
static struct item *await_item(struct committer *committer)
{
	struct item *item = NULL;

	pthread_mutex_lock(&committer->lock);
	while (!committer->is_closing && (committer->is_paused || STAILQ_EMPTY(&committer->items)))
		pthread_cond_wait(&committer->changed, &committer->lock);
	if (!committer->is_closing) {
		item = STAILQ_FIRST(&committer->items);
		STAILQ_REMOVE_HEAD(&committer->items, link);
	}
	pthread_mutex_unlock(&committer->lock);
	return item;
}

static void finish_slice(struct committer *committer, uint64_t flush, int64_t end_ns)
{
	pthread_mutex_lock(&committer->lock);
	committer->waiting_slices--;
	if (flush && flush == committer->pause_at) {
		committer->is_paused = true;
		committer->paused_ns = end_ns;
	}
	pthread_cond_broadcast(&committer->changed);
	pthread_mutex_unlock(&committer->lock);
}

static void *run(void *state)
{
	struct committer *committer = state;

	for (struct item *item; (item = await_item(committer)); item_destroy(item)) {
		if (item->image) {
			/* If this fails, the slice that has the image tries again, and warns. */
			op_error_destroy(session_prepare_image(committer->session, item->image));
			committer->waiting_images--;
			continue;
		}
		commit(committer, item->slice);
		finish_slice(committer, item->slice->flush, item->slice->end_ns);
	}
	split_leave_thread();
	return NULL;
}

struct op_error *committer_create(struct session *session, struct committer **result)
{
	OP_AUTO_FREE struct committer *committer = malloc(sizeof(*committer));

	if (!committer)
		return op_error_no_memory();
	*committer = (struct committer){ .session = session,
					 .lock = PTHREAD_MUTEX_INITIALIZER,
					 .changed = PTHREAD_COND_INITIALIZER,
					 .is_paused = true };
	STAILQ_INIT(&committer->items);
	OP_TRY(thread_start("commit", run, committer, &committer->thread));
	*result = op_steal(committer);
	return NULL;
}

void committer_destroy(struct committer *committer)
{
	if (!committer)
		return;
	pthread_mutex_lock(&committer->lock);
	committer->is_closing = true;
	pthread_cond_broadcast(&committer->changed);
	pthread_mutex_unlock(&committer->lock);
	pthread_join(committer->thread, NULL);
	for (struct item *item; (item = STAILQ_FIRST(&committer->items)); item_destroy(item))
		STAILQ_REMOVE_HEAD(&committer->items, link);
	op_error_destroy(committer->failure);
	free(committer);
}

static struct op_error *enqueue(struct committer *committer, struct image *image,
				struct slice *slice)
{
	struct item *item = malloc(sizeof(*item));

	if (!item) {
		slice_destroy(slice);
		return op_error_no_memory();
	}
	*item = (struct item){ .image = image_hold(image), .slice = slice };
	pthread_mutex_lock(&committer->lock);
	STAILQ_INSERT_TAIL(&committer->items, item, link);
	committer->waiting_slices += slice != NULL;
	pthread_mutex_unlock(&committer->lock);
	pthread_cond_broadcast(&committer->changed);
	return NULL;
}

static struct op_error *submit(void *committer, struct slice *slice)
{
	return enqueue(committer, NULL, slice);
}

static struct op_error *offer_image(void *state, struct image *image)
{
	struct committer *committer = state;

	/* An image without a file has nothing that could be overwritten before its slice comes. */
	if ((!image->size && image->kind != OP_IMAGE_KERNEL) ||
	    committer->waiting_images >= MOST_IMAGES_WAITING ||
	    atomic_exchange(&image->is_handed_over, true))
		return NULL;
	committer->waiting_images++;
	return enqueue(committer, image, NULL);
}

static bool has_room(void *state)
{
	struct committer *committer = state;

	pthread_mutex_lock(&committer->lock);
	while (committer->holds_up_source && committer->waiting_slices >= MOST_SLICES_WAITING)
		pthread_cond_wait(&committer->changed, &committer->lock);

	bool is_full = committer->waiting_slices >= MOST_SLICES_WAITING;

	pthread_mutex_unlock(&committer->lock);
	return !is_full;
}

struct slice_sink committer_sink(struct committer *committer, bool holds_up_source)
{
	committer->holds_up_source = holds_up_source;
	return (struct slice_sink){ submit, has_room, offer_image, committer };
}

void committer_resume(struct committer *committer, uint64_t pause_at)
{
	pthread_mutex_lock(&committer->lock);
	committer->pause_at = pause_at;
	committer->is_paused = false;
	pthread_cond_broadcast(&committer->changed);
	pthread_mutex_unlock(&committer->lock);
}

bool committer_await_pause(struct committer *committer, int64_t timeout_ns, int64_t *end_ns)
{
	struct timespec until = op_ns_timespec(op_clock_ns(CLOCK_MONOTONIC) + timeout_ns);

	pthread_mutex_lock(&committer->lock);
	while (!committer->is_paused &&
	       pthread_cond_clockwait(&committer->changed, &committer->lock, CLOCK_MONOTONIC,
				      &until) == 0)
		;

	bool is_paused = committer->is_paused;

	*end_ns = committer->paused_ns;
	pthread_mutex_unlock(&committer->lock);
	return is_paused;
}

struct op_error *committer_last_failure(struct committer *committer)
{
	struct op_error *copy = NULL;

	pthread_mutex_lock(&committer->lock);
	if (committer->failure)
		copy = op_error_create(committer->failure->kind, "%s", committer->failure->message);
	pthread_mutex_unlock(&committer->lock);
	return copy;
}
