#include "emu/notes.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "util/log.h"
#include "util/text.h"

#define MAILBOX_MAX (64 * KiB)
#define SERIES_COUNT 1024
#define VARIANTS_SHOWN 8
/* Past this the oldest go, which are those of runs that were killed before they asked. */
#define MISTAKES_MAX 4096
#define SERIES_GAP (2 * SEC)

struct mailbox {
	LIST_ENTRY(mailbox) link;
	const struct process *process;
	size_t length;
	char lines[MAILBOX_MAX]; /* fixed, so that a lack of memory can be told too */
};

/* One client's lines of one name, with no long pause between them. */
struct series {
	uint64_t key, last_seen;
	uint64_t count, next_shown;
	unsigned int variant_count;
	uint64_t variants[VARIANTS_SHOWN];
};

struct notes {
	pthread_mutex_t lock;
	bool quiet;
	int guest_notes;
	LIST_HEAD(, mailbox) mailboxes;
	struct series series[SERIES_COUNT];
	struct mistake mistakes[MISTAKES_MAX];
	size_t mistake_count;
};

struct notes *notes_new(bool quiet, int guest_notes)
{
	struct notes *notes = xzalloc(sizeof(*notes));

	pthread_mutex_init(&notes->lock, NULL);
	notes->quiet = quiet;
	notes->guest_notes = guest_notes;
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

int notes_open(struct notes *notes, const struct process *process)
{
	struct mailbox *mailbox = malloc(sizeof(*mailbox));

	if (!mailbox)
		return -ENOMEM;
	mailbox->process = process;
	mailbox->length = 0;
	pthread_mutex_lock(&notes->lock);
	LIST_INSERT_HEAD(&notes->mailboxes, mailbox, link);
	pthread_mutex_unlock(&notes->lock);
	return 0;
}

void notes_close(struct notes *notes, const struct process *process)
{
	struct mailbox *mailbox;

	pthread_mutex_lock(&notes->lock);
	mailbox = find_mailbox(notes, process->id);
	LIST_REMOVE(mailbox, link);
	pthread_mutex_unlock(&notes->lock);
	free(mailbox);
}

/* FNV-1a. */
static uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t size)
{
	while (size--)
		hash = (hash ^ (unsigned char)*bytes++) * 0x100000001b3;
	return hash;
}

/* Of the text's first line. */
static uint64_t hash_line(uint64_t hash, const char *line)
{
	return hash_bytes(hash, line, strcspn(line, "\n"));
}

/* The same without the words that have a digit, which leaves what the line says is wrong. */
static uint64_t hash_wording(uint64_t hash, const char *line)
{
	while (*line && *line != '\n') {
		size_t length = strcspn(line, " \n");

		if (strcspn(line, "0123456789") >= length)
			hash = hash_bytes(hash, line, length);
		line += length + (line[length] == ' ');
	}
	return hash;
}

/*
 * Shows the first few different lines of a series, then its 10th, its 100th and so on. Returns 0
 * to hide the line, 1 to show it as it is, or else the count to show it with.
 */
static uint64_t fold(struct notes *notes, owner_t owner, enum note_kind kind, const char *name,
		     const char *line)
{
	/* The kind counts, or a routine line could hide one that the client should see. */
	uint64_t named = hash_line(((uint64_t)owner + 1) << 8 | kind, name);
	/* Each finding fails a run, so one that repeats must not hide another of its name. */
	uint64_t key = kind == NOTE_FINDING ? hash_wording(named, line) : named;
	uint64_t variant = hash_line(key, line), now = monotonic_now();
	struct series *series = &notes->series[(key >> 32) % SERIES_COUNT];
	unsigned int i = 0;

	if (series->key != key || now - series->last_seen > SERIES_GAP)
		*series = (struct series){ .key = key, .next_shown = 10 };
	series->last_seen = now;
	series->count++;
	if (series->count == series->next_shown) {
		series->next_shown *= 10;
		return series->count;
	}
	while (i < series->variant_count && series->variants[i] != variant)
		i++;
	if (i < series->variant_count || i == VARIANTS_SHOWN)
		return 0;
	series->variants[series->variant_count++] = variant;
	return 1;
}

/* `marks` follows the first line of `line`. */
static void deliver(struct notes *notes, owner_t owner, enum note_kind kind, const char *line,
		    const char *marks)
{
	struct mailbox *mailbox = find_mailbox(notes, owner);
	int first = (int)strcspn(line, "\n");
	bool shown = kind != NOTE_ROUTINE && !notes->quiet;
	size_t room, length;

	if (!mailbox) {
		log_line("%.*s%s%s", first, line, marks, line + first);
		if (shown && notes->guest_notes > 0)
			dprintf(notes->guest_notes, "rnicemu: %.*s%s%s\n", first, line, marks,
				line + first);
		return;
	}
	log_line("%.*s%s [pid %d]%s", first, line, marks, process_shown_pid(mailbox->process),
		 line + first);
	if (!shown)
		return;
	room = sizeof(mailbox->lines) - mailbox->length;
	length = snprintf(mailbox->lines + mailbox->length, room, "rnicemu: %.*s%s%s\n", first,
			  line, marks, line + first);
	if (length < room)
		mailbox->length += length;
	mailbox->process->page->notes_waiting = true;
}

static void remove_mistake(struct notes *notes, size_t index)
{
	memmove(&notes->mistakes[index], &notes->mistakes[index + 1],
		(--notes->mistake_count - index) * sizeof(*notes->mistakes));
}

static void count_mistake(struct notes *notes, owner_t owner, const char *name)
{
	const struct mailbox *mailbox = find_mailbox(notes, owner);
	uint64_t run = mailbox ? mailbox->process->run : 0;

	if (!run)
		return;
	for (size_t i = 0; i < notes->mistake_count; i++) {
		if (notes->mistakes[i].run == run && !strcmp(notes->mistakes[i].name, name)) {
			notes->mistakes[i].count++;
			return;
		}
	}
	if (notes->mistake_count == MISTAKES_MAX)
		remove_mistake(notes, 0);
	notes->mistakes[notes->mistake_count++] = (struct mistake){ run, name, 1 };
}

bool notes_take_mistake(struct notes *notes, uint64_t run, struct mistake *mistake)
{
	bool found = false;

	pthread_mutex_lock(&notes->lock);
	for (size_t i = 0; !found && i < notes->mistake_count; i++) {
		*mistake = notes->mistakes[i];
		found = mistake->run == run;
		if (found)
			remove_mistake(notes, i);
	}
	pthread_mutex_unlock(&notes->lock);
	return found;
}

void notes_add(struct notes *notes, owner_t owner, enum note_kind kind, const char *name,
	       const char *line)
{
	char marks[128] = "";
	uint64_t count;

	pthread_mutex_lock(&notes->lock);
	if (kind == NOTE_MISTAKE)
		count_mistake(notes, owner, name);
	count = fold(notes, owner, kind, name, line);
	if (count > 1)
		text_append(marks, sizeof(marks), " (%" PRIu64 " like this so far)", count);
	if (count) {
		text_append(marks, sizeof(marks), " [%s]%s", name,
			    kind == NOTE_FINDING ? FINDING_MARK : "");
		deliver(notes, owner, kind, line, marks);
	}
	pthread_mutex_unlock(&notes->lock);
}

size_t notes_take(struct notes *notes, const struct process *process, char *text, size_t size)
{
	struct mailbox *mailbox;
	const char *end;
	size_t length;

	pthread_mutex_lock(&notes->lock);
	mailbox = find_mailbox(notes, process->id);
	end = memrchr(mailbox->lines, '\n', MIN(size, mailbox->length));
	length = end ? end + 1 - mailbox->lines : 0;
	memcpy(text, mailbox->lines, length);
	mailbox->length -= length;
	memmove(mailbox->lines, mailbox->lines + length, mailbox->length);
	process->page->notes_waiting = mailbox->length > 0;
	pthread_mutex_unlock(&notes->lock);
	return length;
}
