/* Prints the transcript of seeded sequences of calls: see docs/oracle.md. */
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/oracle/sequences.h"
#include "tests/oracle/transcript.h"

#define PORTS_PER_SEQUENCE 8

static const struct kind {
	const char *name;
	void (*run)(void);
	bool is_seeded;
} kinds[] = {
	{ "device", device_sequence, false },	     { "sysfs", sysfs_sequence, false },
	{ "objects", objects_sequence, true },	     { "states", states_sequence, true },
	{ "traffic", traffic_sequence, true },	     { "commands", commands_sequence, true },
	{ "methods", methods_sequence, true },	     { "cm_commands", cm_commands_sequence, true },
	{ "cm_library", cm_library_sequence, true },
};

static unsigned int sequences_run;

unsigned int first_port(void)
{
	return 2000 + sequences_run % 3000 * PORTS_PER_SEQUENCE;
}

/* A guest runs its command as root, and the kernel's verdicts depend on capabilities alone. */
static void drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

	MUST(!syscall(SYS_capset, &header, none));
}

static bool run_sequence(const struct kind *kind, unsigned long seed)
{
	int status;
	pid_t child;

	printf("# %s %lu\n", kind->name, seed);
	fflush(stdout);
	sequences_run++;
	child = fork();
	MUST(child >= 0);
	if (!child) {
		alarm(4 * PATIENCE_SECONDS);
		draw_from(seed * ARRAY_SIZE(kinds) + (kind - kinds));
		kind->run();
		end_line();
		_exit(EXIT_SUCCESS);
	}
	MUST(waitpid(child, &status, 0) == child);
	if (status)
		fprintf(stderr, "%s %lu ended with wait status %#x\n", kind->name, seed, status);
	return !status;
}

int main(int argc, char **argv)
{
	unsigned long first, count;
	bool all_ended = true;

	if (argc != 3 && argc != 4) {
		fprintf(stderr, "usage: %s FIRST_SEED COUNT [KIND]\n", argv[0]);
		return 2;
	}
	first = strtoul(argv[1], NULL, 0);
	count = strtoul(argv[2], NULL, 0);
	drop_capabilities();
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		if (argc == 4 && strcmp(argv[3], kind->name) != 0)
			continue;
		for (unsigned long i = 0; i < (kind->is_seeded ? count : 1); i++)
			all_ended &= run_sequence(kind, first + i);
	}
	return !all_ended;
}
