/* The control socket and the connections to it. */
#pragma once

#include <sys/queue.h>

#include "emu/daemon.h"

struct client {
	LIST_ENTRY(client) link;
	struct daemon *daemon;
	int fd;	   /* -1 once the process has closed its end, and lives on */
	pid_t pid; /* 0 if it is outside our pid namespace */
	owner_t id;
	bool greeted;
	struct event *readable;	 /* or, without `fd`, a timer to look whether the process is gone */
	struct event *delay;	 /* pending while the socket is not read */
	struct event *exited;	 /* on a pidfd: a fork child may keep the socket open */
	struct process *process; /* once it has attached */
};

int clients_new(struct daemon *daemon, const struct daemon_config *config, struct refusal *why);
/* Frees what the processes have made, and keeps their connections. */
void clients_detach(struct clients *clients);
/* Drops every client, and removes the socket. */
void clients_free(struct clients *clients);

/* Hands a new connection the process that was attached to the connection `id`. */
int client_resume(struct client *client, owner_t id, uint64_t exec_guard);

/* A request and its reply, each with its text and descriptors. Unused slots hold -1. */
struct exchange {
	struct request request;
	char request_text[MESSAGE_TEXT_MAX + 1];
	size_t request_length;
	int request_fd;
	struct reply reply;
	char reply_text[MESSAGE_TEXT_MAX];
	size_t reply_length;
	int reply_fds[MESSAGE_FDS_MAX];
};

void client_serve(struct client *client, struct exchange *exchange);
/* Makes `why` the reply. */
void exchange_refuse(struct exchange *exchange, const struct refusal *why);
