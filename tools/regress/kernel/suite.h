/* The cases that need a real kernel. Each is a process of root's in a throw-away guest. */
#pragma once

#include "tools/regress/rig.h"

#define PAGE (4 * KiB)
#define HUGE_PAGE (2 * MiB)

/* What `rnicemu vm` gives its first guest. Both ends of every connection are there. */
#define ADDRESS "192.0.2.1"
#define DEVICE "mlx5_0"
#define DEVICE_FOLDER "/sys/class/infiniband/" DEVICE
#define PORT_FOLDER DEVICE_FOLDER "/ports/1"

struct disk;

/* How a case sets up its consumer. What is 0 or NULL has the suite's default. */
struct settings {
	unsigned int depth;
	bool may_lose_connection;
	const char *initiator;		 /* options, in the consumer's own syntax */
	const char *target;		 /* for set_attributes() */
	const char *module, *parameters; /* for a module that takes them only as it loads */
};

struct kernel_case {
	char *name;
	void (*run)(const struct kernel_case *test);
	/* For `run` to interpret. */
	const struct consumer *consumer;
	void (*work)(struct disk *disk);
	struct settings settings;
	const void *detail;

	const char *nic_keys, *kernel_words; /* or NULL */
};

/* main.c */

/* The result is for the caller to fill in at once. */
struct kernel_case *add_case(void (*run)(const struct kernel_case *), const char *name, ...)
	PRINTF(2, 3);
/* Returns false if there is no such case here. */
bool run_case(const char *name);
_Noreturn void skip_case(const char *format, ...) PRINTF(1, 2);

void add_region_cases(void);
void add_driver_cases(void);
void add_consumer_cases(void);

/* serve.c */

/* `arguments` are those after "serve". */
void serve(char **arguments);
/* Has the host set a rule on the NIC. */
void set_fault(const char *rule);
/* Has it remove the rules. Fails unless one of them has hit. */
void clear_faults(void);
