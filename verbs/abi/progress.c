#include "verbs/abi/progress.h"

#include <stdlib.h>
#include <string.h>

#include "util/shortage.h"
#include "verbs/abi/command.h"

#define ATTEMPT_TIME (2 * MSEC)

static void empty_slot(struct progress *progress, enum progress_slot slot)
{
	void *state = progress->slots[slot].state;

	progress->slots[slot].state = NULL;
	if (state)
		progress->slots[slot].discard(state);
	free(state);
}

static void empty_slots(struct progress *progress)
{
	for (enum progress_slot slot = 0; slot < PROGRESS_SLOTS; slot++)
		empty_slot(progress, slot);
}

static struct progress *find_unfinished(const struct command *cmd)
{
	struct progress *kept;

	LIST_FOREACH(kept, &cmd->dev->unfinished_calls, link)
		if (kept->id == cmd->call->attempt_id && kept->uctx == cmd->uctx &&
		    kept->owner == cmd->call->process->id)
			break;
	return kept;
}

int progress_begin(struct command *cmd, struct progress *progress)
{
	const struct call *call = cmd->call;
	struct progress *kept = call->attempt_id ? find_unfinished(cmd) : NULL;

	*progress = (struct progress){ .uctx = cmd->uctx, .owner = call->process->id };
	cmd->progress = progress;
	if (kept) {
		LIST_REMOVE(kept, link);
		*progress = *kept;
		free(kept);
	}
	progress->deadline = monotonic_now() + ATTEMPT_TIME;
	progress->unfinished = false;
	progress->pins_begun = 0;
	if (progress->errand.kind == ERRAND_NONE)
		return 0;
	return command_read(cmd, call->errand + offsetof(struct errand, error),
			    &progress->errand.error, sizeof(progress->errand.error));
}

static int keep(struct command *cmd, struct progress *progress)
{
	struct device *dev = cmd->dev;
	struct progress *kept;
	int err;

	dev->last_attempt_id = dev->last_attempt_id % UINT32_MAX + 1;
	progress->errand.attempt_id = progress->id = dev->last_attempt_id;
	err = command_write(cmd, cmd->call->errand, &progress->errand, sizeof(progress->errand));
	if (err)
		return err;
	kept = malloc(sizeof(*kept));
	if (!kept)
		return refuse_memory(&cmd->why, "a call in progress");
	*kept = *progress;
	LIST_INSERT_HEAD(&dev->unfinished_calls, kept, link);
	return IOCTL_UNFINISHED;
}

int progress_end(struct command *cmd, int result)
{
	struct progress *progress = cmd->progress;

	if (result < 0 && progress->unfinished) {
		cmd->why.name = NULL;
		result = keep(cmd, progress);
	}
	if (result != IOCTL_UNFINISHED)
		empty_slots(progress);
	return result;
}

void progress_forget(struct ucontext *uctx, owner_t owner)
{
	for (struct progress *kept = LIST_FIRST(&uctx->dev->unfinished_calls), *next; kept;
	     kept = next) {
		next = LIST_NEXT(kept, link);
		if (kept->uctx != uctx || (owner && kept->owner != owner))
			continue;
		LIST_REMOVE(kept, link);
		empty_slots(kept);
		free(kept);
	}
}

bool progress_is_due(const struct command *cmd)
{
	return monotonic_now() >= cmd->progress->deadline;
}

int progress_save(struct command *cmd, enum progress_slot slot, void *state, size_t size,
		  state_discarder *discard)
{
	struct progress *progress = cmd->progress;
	void *copy = malloc(size);

	empty_slot(progress, slot);
	progress->unfinished = copy;
	if (!copy) {
		discard(state);
		return refuse_memory(&cmd->why, "a call in progress");
	}
	progress->slots[slot].state = memcpy(copy, state, size);
	progress->slots[slot].discard = discard;
	return -ERESTART;
}

bool progress_restore(struct command *cmd, enum progress_slot slot, void *state, size_t size,
		      state_discarder *discard)
{
	struct progress *progress = cmd->progress;
	void *copy = progress->slots[slot].state;

	if (!copy || progress->slots[slot].discard != discard)
		return false;
	memcpy(state, copy, size);
	free(copy);
	progress->slots[slot].state = NULL;
	return true;
}
