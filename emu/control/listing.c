#include "emu/control/listing.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "emu/machine.h"
#include "util/shortage.h"

/* Other clients' calls wait for one batch. */
#define BATCH_SIZE (8 * KiB)
/* Holds any row, even if all of its texts need escapes. */
#define ROW_SIZE (8 * KiB)

struct listing {
	LIST_ENTRY(listing) link;
	struct daemon *daemon;
	struct event *writable;
	enum nic_object kind;
	row_describer *describe;

	unsigned int machine;
	uint32_t next; /* the lowest number that has not been looked at */
	bool ended;    /* the last line is in the buffer */

	size_t sent, length;
	char buffer[BATCH_SIZE + ROW_SIZE];
};

static void listing_free(struct listing *listing)
{
	int fd = event_get_fd(listing->writable);

	LIST_REMOVE(listing, link);
	event_free(listing->writable);
	close(fd);
	free(listing);
}

/* False once the NIC has no more objects. */
static bool describe_next(struct listing *listing, json_t *row)
{
	const struct machine *machine = listing->daemon->machines[listing->machine];
	owner_t owner = 0;
	uint32_t number;

	/* These fields come first, though they are known only once the lock is dropped. */
	control_add_owner(row, listing->daemon, machine->nic, 0);
	nic_lock(machine->nic);
	number = nic_next_object(machine->nic, listing->kind, listing->next);
	if (number != NO_OBJECT)
		owner = listing->describe(row, machine, number);
	nic_unlock(machine->nic);
	if (number == NO_OBJECT)
		return false;
	listing->next = number + 1;
	control_add_owner(row, listing->daemon, machine->nic, owner);
	return true;
}

static void end_rows(struct listing *listing, const struct refusal *why)
{
	char *line = listing->buffer + listing->length;

	/* No JSON is built for this, since memory may be what is lacking. */
	listing->length += why ? snprintf(line, ROW_SIZE, "\"%s\"\n", why->text) :
				 snprintf(line, ROW_SIZE, "null\n");
	listing->ended = true;
}

static void add_line(struct listing *listing, const json_t *row)
{
	size_t length = json_dumpb(row, listing->buffer + listing->length, ROW_SIZE, JSON_COMPACT);
	struct refusal why;

	if (json_lacked_memory() || !length || length >= ROW_SIZE) {
		refuse_memory(&why, "a row");
		end_rows(listing, &why);
		return;
	}
	listing->length += length;
	listing->buffer[listing->length++] = '\n';
}

static void fill_buffer(struct listing *listing)
{
	listing->sent = listing->length = 0;
	while (!listing->ended && listing->length < BATCH_SIZE) {
		json_t *row;

		if (listing->machine == listing->daemon->machine_count) {
			end_rows(listing, NULL);
			return;
		}
		row = json_object();
		if (describe_next(listing, row)) {
			add_line(listing, row);
		} else {
			listing->machine++;
			listing->next = 0;
		}
		json_decref(row);
	}
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
	struct listing *listing = arg;
	ssize_t sent;

	if (listing->sent == listing->length)
		fill_buffer(listing);
	sent = send(fd, listing->buffer + listing->sent, listing->length - listing->sent,
		    MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent < 0 && errno == EAGAIN)
		return;
	if (sent >= 0)
		listing->sent += sent;
	if (sent < 0 || (listing->ended && listing->sent == listing->length))
		listing_free(listing);
}

int listing_start(struct daemon *daemon, enum nic_object kind, row_describer *describe,
		  struct refusal *why)
{
	struct listing *listing;
	int ends[2], err = control_socket_pair(ends, why);

	if (err)
		return err;
	listing = calloc(1, sizeof(*listing));
	if (!listing)
		goto close_ends;
	listing->daemon = daemon;
	listing->kind = kind;
	listing->describe = describe;
	listing->writable =
		event_new(daemon->base, ends[0], EV_WRITE | EV_PERSIST, on_writable, listing);
	if (!listing->writable)
		goto free_listing;
	if (event_add(listing->writable, NULL))
		goto free_event;
	LIST_INSERT_HEAD(&daemon->listings, listing, link);
	return ends[1];

free_event:
	event_free(listing->writable);
free_listing:
	free(listing);
close_ends:
	close(ends[0]);
	close(ends[1]);
	return refuse_memory(why, "a listing");
}

void listings_end(struct daemon *daemon)
{
	for (struct listing *next, *listing = LIST_FIRST(&daemon->listings); listing;
	     listing = next) {
		next = LIST_NEXT(listing, link);
		listing_free(listing);
	}
}
