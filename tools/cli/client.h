/* The command's side of the control socket. */
#pragma once

#include "emu/control/control.h"

/* A connection that has been greeted. -ECONNREFUSED if no daemon is there, or it is leaving. */
int client_connect(const char *socket_path, struct refusal *why);
/* Takes over `request`. Returns the result, or NULL and `why`. */
json_t *ask_daemon(int connection, json_t *request, struct refusal *why);
/* The answer to the command "daemon"; NULL if the daemon has gone. */
json_t *ask_status(int connection);
/* The status of each of the user's private daemons, by the path of its socket. */
json_t *list_private_daemons(void);
/* What a daemon was started with, for a person to read. */
const char *options_of(const json_t *status);

/*
 * These reach the daemon of RNICEMU_SOCKET, or else the user's or the only private one, take over
 * `request`, and die with the reason if they fail: call_daemon(json_pack("{ss}", "command",
 * "qps")).
 */
json_t *call_daemon(json_t *request);
/* Returns the pipe of a streaming command. */
int stream_from_daemon(json_t *request);

/* A number in an answer; 0 if it is missing. */
static inline long long json_count(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}
