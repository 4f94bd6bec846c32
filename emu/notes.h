/* Explaining lines on their way to the log and to their client, with repeats folded. */
#pragma once

#include "verbs/process.h"

/* Follows the first line of a finding, which tells it from lines that fail no run. */
#define FINDING_MARK " [strict]"

/* The arguments are those of struct daemon_config. */
struct notes *notes_new(bool quiet, int guest_notes);
void notes_free(struct notes *notes);
/* A process gets lines from here until notes_close(). 0 or -ENOMEM. */
int notes_open(struct notes *notes, const struct process *process);
void notes_close(struct notes *notes, const struct process *process);
/* From any thread. Lines of one `name` count as repeats. */
void notes_add(struct notes *notes, owner_t owner, enum note_kind kind, const char *name,
	       const char *line);
/* Moves whole lines to `text`, and returns their length. */
size_t notes_take(struct notes *notes, const struct process *process, char *text, size_t size);

/* How often the processes of one run have earned a NOTE_MISTAKE of one name. */
struct mistake {
	uint64_t run;
	const char *name;
	uint64_t count;
};

/* Removes one of a run's mistakes. False if there is no more. */
bool notes_take_mistake(struct notes *notes, uint64_t run, struct mistake *mistake);
