#include "emu/notes.h"

#include <ctype.h>
#include <event2/buffer.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "util/log.h"

#define MAILBOX_MAX (64 * KiB)
#define RUNS 1024
#define VARIANTS_SHOWN 8
#define RUN_GAP (2 * SEC)

struct mailbox {
	LIST_ENTRY(mailbox) link;
	const struct process *process;
	struct evbuffer *lines;
};

/* One client's lines that differ only in their numbers, with no long pause between them. */
struct run {
	uint64_t shape, last_seen;
	uint64_t count, next_shown;
	unsigned int variant_count;
	uint64_t variants[VARIANTS_SHOWN];
};

struct notes {
	pthread_mutex_t lock;
	bool quiet;
	LIST_HEAD(, mailbox) mailboxes;
	struct run runs[RUNS];
};

struct notes *notes_new(bool quiet)
{
	struct notes *notes = xzalloc(sizeof(*notes));

	pthread_mutex_init(&notes->lock, NULL);
	notes->quiet = quiet;
	return notes;
}

void notes_free(struct notes *notes)
{
	pthread_mutex_destroy(&notes->lock);
	free(notes);
}

static struct mailbox *find_mailbox(const struct notes *notes, owner_t owner)
{
	struct mailbox *mailbox;

	LIST_FOREACH(mailbox, &notes->mailboxes, link)
		if (mailbox->process->id == owner)
			break;
	return mailbox;
}

void notes_open(struct notes *notes, const struct process *process)
{
	struct mailbox *mailbox = xzalloc(sizeof(*mailbox));

	mailbox->process = process;
	mailbox->lines = evbuffer_new();
	pthread_mutex_lock(&notes->lock);
	LIST_INSERT_HEAD(&notes->mailboxes, mailbox, link);
	pthread_mutex_unlock(&notes->lock);
}

void notes_close(struct notes *notes, const struct process *process)
{
	struct mailbox *mailbox;

	pthread_mutex_lock(&notes->lock);
	mailbox = find_mailbox(notes, process->id);
	LIST_REMOVE(mailbox, link);
	pthread_mutex_unlock(&notes->lock);
	evbuffer_free(mailbox->lines);
	free(mailbox);
}

/* FNV-1a of the first line, with or without the words that start with a digit. */
static uint64_t hash_line(uint64_t hash, const char *line, bool with_numbers)
{
	bool in_number = false;

	for (; *line && *line != '\n'; line++) {
		in_number =
			in_number ? isalnum((unsigned char)*line) : isdigit((unsigned char)*line);
		if (with_numbers || !in_number)
			hash = (hash ^ (unsigned char)*line) * 0x100000001b3;
	}
	return hash;
}

/*
 * Shows the first few different lines of a run, then its 10th, its 100th and so on. Returns 0 to
 * hide the line, 1 to show it as it is, or else the count to show it with.
 */
static uint64_t fold(struct notes *notes, owner_t owner, const char *line)
{
	uint64_t shape = hash_line(owner + 1, line, false), exact = hash_line(shape, line, true);
	struct run *run = &notes->runs[(shape >> 32) % RUNS];
	uint64_t now = monotonic_now();
	unsigned int i = 0;

	if (run->shape != shape || now - run->last_seen > RUN_GAP)
		*run = (struct run){ .shape = shape, .next_shown = 10 };
	run->last_seen = now;
	if (++run->count == run->next_shown) {
		run->next_shown *= 10;
		return run->count;
	}
	while (i < run->variant_count && run->variants[i] != exact)
		i++;
	if (i < run->variant_count || i == VARIANTS_SHOWN)
		return 0;
	run->variants[run->variant_count++] = exact;
	return 1;
}

static void deliver(struct notes *notes, owner_t owner, enum note_kind kind, const char *line,
		    uint64_t count)
{
	struct mailbox *mailbox = find_mailbox(notes, owner);
	int first = (int)strcspn(line, "\n");
	const char *suffix = kind == NOTE_FINDING ? FINDING_MARK : "";
	char counted[64];

	if (count > 1) {
		snprintf(counted, sizeof(counted), " (%" PRIu64 " like this so far)%s", count,
			 suffix);
		suffix = counted;
	}
	if (mailbox)
		log_line("%.*s%s [pid %d]%s", first, line, suffix, mailbox->process->pid,
			 line + first);
	else
		log_line("%.*s%s%s", first, line, suffix, line + first);
	if (!mailbox || kind == NOTE_ROUTINE || notes->quiet ||
	    evbuffer_get_length(mailbox->lines) >= MAILBOX_MAX)
		return;
	evbuffer_add_printf(mailbox->lines, "rnicemu: %.*s%s%s\n", first, line, suffix,
			    line + first);
	mailbox->process->page->notes_waiting = true;
}

void notes_add(struct notes *notes, owner_t owner, enum note_kind kind, const char *line)
{
	uint64_t count;

	pthread_mutex_lock(&notes->lock);
	count = fold(notes, owner, line);
	if (count)
		deliver(notes, owner, kind, line, count);
	pthread_mutex_unlock(&notes->lock);
}

size_t notes_take(struct notes *notes, const struct process *process, char *text, size_t size)
{
	struct evbuffer *lines;
	const char *end;
	size_t length;

	pthread_mutex_lock(&notes->lock);
	lines = find_mailbox(notes, process->id)->lines;
	end = memrchr(text, '\n', evbuffer_copyout(lines, text, size));
	length = end ? end + 1 - text : 0;
	evbuffer_drain(lines, length);
	process->page->notes_waiting = evbuffer_get_length(lines) > 0;
	pthread_mutex_unlock(&notes->lock);
	return length;
}
