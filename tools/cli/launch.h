/* Starting a daemon: its options, its socket's place, and the process that it runs in. */
#pragma once

#include "emu/daemon.h"
#include "tools/cli/cli.h"
#include "tools/cli/socket_path.h"

struct launch {
	struct daemon_config config;
	struct socket_path location;
	const char *log; /* a file for the log, or NULL */
	int log_fd;
	const char **faults;
	unsigned int fault_count;
	uint64_t seed;
	bool seed_given;
	bool strict;
	bool configured; /* by any option */
	char *options;	 /* those, as config.options */
};

enum {
	OPTION_NIC = 256,
	OPTION_VXLAN,
	OPTION_PCAP,
	OPTION_FAULT,
	OPTION_SEED,
	OPTION_STRICT,
	OPTION_LOG,
	OPTION_ALLOW_USER,
};

/* clang-format off */
#define LAUNCH_OPTIONS                                      \
	{ "nic", required_argument, NULL, OPTION_NIC },     \
	{ "vxlan", required_argument, NULL, OPTION_VXLAN }, \
	{ "pcap", required_argument, NULL, OPTION_PCAP },   \
	{ "fault", required_argument, NULL, OPTION_FAULT }, \
	{ "seed", required_argument, NULL, OPTION_SEED },   \
	{ "strict", no_argument, NULL, OPTION_STRICT },     \
	{ "log", required_argument, NULL, OPTION_LOG },     \
	{ "allow-user", required_argument, NULL, OPTION_ALLOW_USER }
/* clang-format on */

/* Takes one of LAUNCH_OPTIONS. A bad value is a usage error. */
void launch_option(struct launch *launch, int option, const char *value);
/* After the last option: fills in the defaults. */
void launch_complete(struct launch *launch);
/* The text after --nic. A mistake is a usage error. */
void parse_nic_option(const char *spec, struct device_config *config);

/* Each of these serves at launch->place, or gives -EALREADY if another daemon does. */

/* In this process. Returns the exit status. */
int launch_foreground(struct launch *launch, struct refusal *why);
/* In a session of its own. Returns once it is ready. */
int launch_detached(struct launch *launch, struct refusal *why);
/* In a child that ends when this process does. Returns its pid once it is ready. */
pid_t launch_private(struct launch *launch, struct refusal *why);
/* Stops that child. Returns 0, EXIT_FINDINGS, or EXIT_NO_DAEMON if it had crashed. */
int launch_end_private(struct launch *launch, pid_t pid);

/* The arguments of main(), which a forked daemon overwrites with its own title. */
void launch_keep_arguments(char **argv);
