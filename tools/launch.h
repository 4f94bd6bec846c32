/* Starting a daemon: its options, its socket's place, and the process that it runs in. */
#pragma once

#include "emu/daemon.h"
#include "tools/cli.h"

struct launch {
	struct daemon_config config;
	const char *log; /* a file for the log, or NULL */
	const char **faults;
	unsigned int fault_count;
	uint64_t seed;
	bool seed_given;
	bool strict;
	bool configured; /* by any option */
};

enum {
	OPTION_NIC = 256,
	OPTION_PCAP,
	OPTION_FAULT,
	OPTION_SEED,
	OPTION_STRICT,
	OPTION_LOG,
};

/* clang-format off */
#define LAUNCH_OPTIONS                                      \
	{ "nic", required_argument, NULL, OPTION_NIC },     \
	{ "pcap", required_argument, NULL, OPTION_PCAP },   \
	{ "fault", required_argument, NULL, OPTION_FAULT }, \
	{ "seed", required_argument, NULL, OPTION_SEED },   \
	{ "strict", no_argument, NULL, OPTION_STRICT },     \
	{ "log", required_argument, NULL, OPTION_LOG }
/* clang-format on */

/* Takes one of LAUNCH_OPTIONS. A bad value is a usage error. */
void launch_option(struct launch *launch, int option, const char *value);
/* After the last option: fills in the defaults. */
void launch_complete(struct launch *launch);

enum launch_mode {
	LAUNCH_FOREGROUND,
	LAUNCH_DETACHED,
	LAUNCH_PRIVATE, /* it ends when its parent does */
};

/* Serves in this process, and returns the exit status. `lock` is from place_lock(). */
int launch_serve(const struct launch *launch, int lock);
/*
 * Serves in a child, which takes over `lock`. Returns its pid once it is ready, or -1 after it has
 * said why not. `log` is from launch_open_log().
 */
pid_t launch_fork(const struct launch *launch, enum launch_mode mode, int lock, int log);
/* The file of --log, or else one that has no name. */
int launch_open_log(const struct launch *launch);
/* The arguments of main(), which a forked daemon overwrites with its own title. */
void launch_keep_arguments(char **argv);
