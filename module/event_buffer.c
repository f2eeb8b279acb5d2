// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "event_buffer.h"

#define WORD sizeof(unsigned long)
#define PAYLOAD_ALIGNMENT 8

#define DEFINE_LENGTH(name, code, words) [code] = (words),
static const u8 classic_payload_words[] = { OPROFILE_CLASSIC_RECORDS(DEFINE_LENGTH) };

static struct {
	unsigned long *words;
	unsigned long size;
	unsigned long watershed;
	/* Committed words that are unread. Each side changes it when done with its words. */
	atomic_long_t held;

	/* The writer's. */
	unsigned long head;
	unsigned long uncommitted;
	unsigned long known_room;
	bool overflowed;

	/* The reader's, under reader_lock. */
	unsigned long tail;
} ring;

static DEFINE_MUTEX(reader_lock);
static DECLARE_WAIT_QUEUE_HEAD(reader_queue);
static atomic_t woken;

/* To keep a boot's samples, it copies the held words. None has been read, so they start at 0. */
int op_event_buffer_init(unsigned long size, unsigned long watershed)
{
	unsigned long held = atomic_long_read(&ring.held);
	unsigned long *words;

	if (watershed >= size) {
		pr_err("buffer_watershed (%lu) must be below buffer_size (%lu)\n", watershed, size);
		return -EINVAL;
	}
	words = kvmalloc_array(held + size, WORD, GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
	if (!words)
		return -ENOMEM;
	if (held)
		memcpy(words, ring.words, held * WORD);
	kvfree(ring.words);
	ring.words = words;
	ring.size = held + size;
	ring.watershed = watershed;
	ring.head = held;
	ring.known_room = 0;
	atomic_set(&woken, held > 0);
	return 0;
}

void op_event_buffer_deinit(void)
{
	kvfree(ring.words);
	memset(&ring, 0, sizeof(ring));
}

static unsigned long advance(unsigned long index, unsigned long words)
{
	index += words;
	return index < ring.size ? index : index - ring.size;
}

/* Pairs with the other side's change of `held`, in op_event_buffer_commit() or read_locked(). */
static unsigned long words_held(void)
{
	return atomic_long_read_acquire(&ring.held);
}

/* Without room, it marks the records since the last commit as overflowed. */
static __always_inline bool has_room(unsigned long words)
{
	if (likely(ring.uncommitted + words <= ring.known_room))
		return true;
	ring.known_room = ring.size - words_held();
	ring.overflowed |= ring.uncommitted + words > ring.known_room;
	return !ring.overflowed;
}

bool op_event_buffer_can_spare(size_t bytes)
{
	return words_held() + bytes / WORD <= ring.size - ring.size / 4;
}

void op_event_buffer_add(unsigned long word)
{
	if (has_room(1))
		ring.words[advance(ring.head, ring.uncommitted++)] = word;
}

void op_event_buffer_add_code(enum oprofile_code code)
{
	op_event_buffer_add(OPROFILE_ESCAPE);
	op_event_buffer_add(code);
}

/* Pads with zeros to a multiple of PAYLOAD_ALIGNMENT. */
static void add_bytes(const void *bytes, size_t size)
{
	unsigned long at = advance(ring.head, ring.uncommitted);
	unsigned long words = size / PAYLOAD_ALIGNMENT * (PAYLOAD_ALIGNMENT / WORD);
	unsigned long before_end = min(words, ring.size - at);
	unsigned long last[PAYLOAD_ALIGNMENT / WORD] = {};
	unsigned int i;

	if (!has_room(words))
		return;
	memcpy(&ring.words[at], bytes, before_end * WORD);
	if (before_end < words)
		memcpy(ring.words, bytes + before_end * WORD, (words - before_end) * WORD);
	ring.uncommitted += words;
	if (size == words * WORD)
		return;
	memcpy(last, bytes + words * WORD, size - words * WORD);
	for (i = 0; i < ARRAY_SIZE(last); i++)
		op_event_buffer_add(last[i]);
}

void op_event_buffer_add_extended(enum oprofile_code code, const void *payload, size_t size,
				  const void *tail, size_t tail_size)
{
	tail_size = min(tail_size, OPROFILE_MAX_PAYLOAD_BYTES - size);
	op_event_buffer_add_code(code);
	op_event_buffer_add((size + ALIGN(tail_size, PAYLOAD_ALIGNMENT)) / WORD);
	add_bytes(payload, size);
	if (tail_size)
		add_bytes(tail, tail_size);
}

void op_event_buffer_wake(void)
{
	if (!atomic_xchg(&woken, 1))
		wake_up_interruptible(&reader_queue);
}

bool op_event_buffer_commit(void)
{
	unsigned long words = ring.uncommitted;
	unsigned long held;

	ring.uncommitted = 0;
	if (ring.overflowed) {
		ring.overflowed = false;
		op_event_buffer_wake();
		return false;
	}
	ring.head = advance(ring.head, words);
	/* Pairs with words_held() in the reader. */
	held = atomic_long_add_return(words, &ring.held);
	ring.known_room = ring.size - held;
	if (ring.known_room <= ring.watershed)
		op_event_buffer_wake();
	return true;
}

/* Returns 0 unless the words start with a whole record that another driver may write. */
static size_t foreign_record_length(const unsigned long *words, size_t count)
{
	const size_t tgid_at = 2 + OPROFILE_CTX_SWITCH_WORDS;
	unsigned long code;
	size_t length;

	if (count < 2)
		return 0;
	if (words[0] != OPROFILE_ESCAPE)
		return 2;
	code = words[1];
	if (code >= OPROFILE_FIRST_DRIVER_CODE) {
		if (count < 3 || words[2] > OPROFILE_MAX_PAYLOAD_BYTES / WORD ||
		    words[2] * WORD % PAYLOAD_ALIGNMENT)
			return 0;
		length = 3 + words[2];
	} else if (code == OPROFILE_CTX_SWITCH) {
		length = tgid_at + 2 + OPROFILE_CTX_TGID_WORDS;
		if (count < length || words[tgid_at] != OPROFILE_ESCAPE ||
		    words[tgid_at + 1] != OPROFILE_CTX_TGID)
			return 0;
	} else if (!code || code >= ARRAY_SIZE(classic_payload_words) ||
		   code == OPROFILE_CTX_TGID || code == OPROFILE_SPU_PROFILING ||
		   code == OPROFILE_SPU_CTX_SWITCH) {
		return 0;
	} else {
		length = 2 + classic_payload_words[code];
	}
	return length <= count ? length : 0;
}

int op_event_buffer_add_foreign(const unsigned long *words, size_t count)
{
	size_t at, length;

	for (at = 0; at < count; at += length) {
		length = foreign_record_length(words + at, count - at);
		if (!length)
			return -EINVAL;
	}
	for (at = 0; at < count; at++)
		op_event_buffer_add(words[at]);
	return op_event_buffer_commit() ? 0 : -ENOSPC;
}

bool op_event_buffer_is_empty(void)
{
	return !words_held();
}

static unsigned long peek(unsigned long offset)
{
	return ring.words[advance(ring.tail, offset)];
}

static unsigned long record_length(unsigned long offset)
{
	unsigned long code = peek(offset + 1);

	if (peek(offset) != OPROFILE_ESCAPE)
		return 2;
	if (code >= OPROFILE_FIRST_EXTENDED_CODE)
		return 3 + peek(offset + 2);
	/* Readers expect these two together. */
	if (code == OPROFILE_CTX_SWITCH)
		return 2 + OPROFILE_CTX_SWITCH_WORDS + 2 + OPROFILE_CTX_TGID_WORDS;
	return 2 + classic_payload_words[code];
}

void op_event_buffer_erase_addresses(const struct module *module)
{
	unsigned long at;

	for (at = 0; at < words_held(); at += record_length(at))
		if (within_module_core(peek(at), module))
			ring.words[advance(ring.tail, at)] = 0;
}

/* How many of the held words make whole records within the limit. */
static unsigned long whole_records(unsigned long held, unsigned long limit)
{
	unsigned long words = 0;

	if (held <= limit)
		return held;
	while (words + record_length(words) <= limit)
		words += record_length(words);
	return words;
}

static ssize_t read_locked(char __user *data, size_t size)
{
	unsigned long held = words_held();
	unsigned long words = whole_records(held, size / WORD);
	unsigned long before_end = min(words, ring.size - ring.tail);

	if (held && !words)
		return -EINVAL;
	if (copy_to_user(data, &ring.words[ring.tail], before_end * WORD) ||
	    copy_to_user(data + before_end * WORD, ring.words, (words - before_end) * WORD))
		return -EFAULT;
	ring.tail = advance(ring.tail, words);
	/* Pairs with words_held() in the writer. */
	atomic_long_sub_return(words, &ring.held);
	return words * WORD;
}

ssize_t op_event_buffer_read(char __user *data, size_t size, bool may_block)
{
	ssize_t result;
	bool was_woken;

	if (!size)
		return 0;
	if (may_block && wait_event_interruptible(reader_queue, atomic_read(&woken)))
		return -ERESTARTSYS;
	if (mutex_lock_interruptible(&reader_lock))
		return -ERESTARTSYS;
	/* Cleared before looking, so that a wake-up for later words is not missed. */
	was_woken = atomic_xchg(&woken, 0);
	result = read_locked(data, size);
	if (was_woken && words_held())
		op_event_buffer_wake();
	mutex_unlock(&reader_lock);
	return result || was_woken || may_block ? result : -EAGAIN;
}

__poll_t op_event_buffer_poll(struct file *file, struct poll_table_struct *table)
{
	poll_wait(file, &reader_queue, table);
	/* Orders the wait queue before `woken`; pairs with op_event_buffer_wake(). */
	smp_mb();
	return atomic_read(&woken) ? EPOLLIN | EPOLLRDNORM : 0;
}
