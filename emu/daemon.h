/* The daemon: a control thread that serves clients, and workers that run the NICs. */
#pragma once

#include "verbs/kernel.h"
#include "wire/switch/switch.h"

struct client;
struct event;

#define ALLOWED_USERS_MAX 16

struct daemon_config {
	/* Its folder exists. What an earlier daemon left there is removed. */
	const char *socket_path;
	uid_t allowed_users[ALLOWED_USERS_MAX]; /* who may connect besides the owner */
	unsigned int allowed_user_count;
	const char *options; /* the command-line options that made this, in one line; or NULL */
	struct device_config nics[MAX_DEVICES]; /* complete, but for link.capture */
	unsigned int nic_count;
	struct vxlan_config vxlan;
	const char *pcap; /* or NULL */
	bool quiet;	  /* explaining lines go to the log alone */
	/* If above 0, a pipe that never blocks, for the explaining lines of guests. */
	int guest_notes;
	/* Leave once there has been no client for this long; NEVER to stay. */
	uint64_t linger;
};

struct daemon {
	const struct daemon_config *config;
	struct event_base *base;
	struct kernel kernel;
	/* Those of the kernel's devices come first, with the same indexes, and then those of
	 * guests. */
	struct machine *machines[MAX_DEVICES];
	unsigned int machine_count;
	struct clients *clients;
	struct notes *notes;
	struct workers *workers;
	struct tracer *tracer;
	LIST_HEAD(, listing) listings;
	struct capture *capture;
	struct ethernet_switch *ethernet_switch;
	struct event *signals[3];
	int stopper; /* a pipe to `rnicemu stop`, which stays open until this process ends; or -1 */
	_Atomic uint64_t findings; /* NOTE_FINDING lines so far */
};

/* On return the socket accepts connections. Starts threads, so fork first. Keeps `config`. */
int daemon_start(const struct daemon_config *config, struct daemon **daemon, struct refusal *why);
/* Serves until daemon_stop(), SIGINT, SIGTERM or SIGHUP, or the end of the lingering. */
void daemon_run(struct daemon *daemon);
void daemon_stop(struct daemon *daemon);
/* Removes the socket and the sysfs tree. */
void daemon_free(struct daemon *daemon);

/* These are for the control thread, and give NULL or 0 for a client that is gone. */
const struct process *daemon_process(const struct daemon *daemon, owner_t owner);
pid_t daemon_owner_pid(const struct daemon *daemon, owner_t owner);
