/*
 * The commands of the rnicemu tool. A request is a JSON object whose "command" names a row of the
 * table in control.c. The answer is {"result": ...} or {"error": "..."}.
 */
#pragma once

#include <jansson.h>

#include "emu/daemon.h"

/* The "log" command gives this much of the end of the log. */
#define LOG_TAIL_SIZE MiB

/* Before any other use of Jansson. */
void control_init(void);
/* On the control thread. Returns a descriptor from which the client reads the answer. */
int control_request(struct daemon *daemon, const char *json, struct refusal *unanswered);

/*
 * Both run on the control thread with no NIC locked. A handler returns a new reference, or NULL
 * and `why`. A stream returns a pipe or a socket, or a negative errno and `why`.
 */
typedef json_t *control_handler(struct daemon *daemon, json_t *request, struct refusal *why);
typedef int control_stream(struct daemon *daemon, json_t *request, struct refusal *why);

control_handler control_cm, control_nics, control_counters;
control_stream control_qps, control_cqs, control_srqs;

/* Whether Jansson has been refused memory since the last call, so that a value may lack parts. */
bool json_lacked_memory(void);

/* A JSON string even if `text` is not UTF-8; JSON's null for NULL. */
json_t *json_text(const char *text);
/* Adds "nic", "pid" and "process" to `row`, and returns it. `nic` may be NULL. */
json_t *control_add_owner(json_t *row, const struct daemon *daemon, const struct nic *nic,
			  owner_t owner);
/* The NIC of that name, or NULL and a reason that lists the names. */
struct machine *control_machine(const struct daemon *daemon, const char *name, struct refusal *why);
/* For a stream. The first end is the daemon's, and does not block. */
int control_socket_pair(int ends[2], struct refusal *why);
