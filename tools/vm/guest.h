/* One running guest, as its host sees it: the agent's messages, the console, and its health. */
#pragma once

#include <event2/buffer.h>

#include "tools/vm/console.h"
#include "tools/vm/protocol.h"
#include "tools/vm/qemu.h"

/* The status of a guest that failed, whatever became of COMMAND. */
#define EXIT_GUEST_FAILED 125

enum guest_state {
	GUEST_BOOTING,
	GUEST_READY,
	GUEST_RUNNING,
	GUEST_DONE
};

struct guest {
	unsigned int number;
	struct qemu qemu; /* a descriptor is -1 after its end */
	struct evbuffer *received, *unsent;
	struct console console;
	enum guest_state state;
	unsigned int silent_seconds;
	bool wants_input, tainted;
	int status;	     /* COMMAND's, once done */
	const char *failure; /* what happened to the guest itself, or NULL */
};

/* Gets COMMAND's output, for standard output or standard error. */
typedef void guest_output(int stream, const void *bytes, size_t length);

void guest_start(struct guest *guest, const struct boot *boot, unsigned int number,
		 const struct words *sockets);
/* Only queues it, so that a guest that has hung cannot hold us up. */
void guest_tell(struct guest *guest, enum vm_message_type type, const void *payload, size_t length);
/* These are for when the descriptor is ready. */
void guest_write_channel(struct guest *guest);
void guest_read_channel(struct guest *guest, guest_output *output);
void guest_read_console(struct guest *guest);
/* Call it each second. */
void guest_tick(struct guest *guest);
/* Ends QEMU. False if the guest or its kernel had failed, which it then says. */
bool guest_stop(struct guest *guest);
