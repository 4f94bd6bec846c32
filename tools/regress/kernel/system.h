/* What an administrator does to the guest. As in the rig, a step that goes wrong fails the case. */
#pragma once

#include <sys/types.h>

#include "tools/regress/kernel/suite.h"

#define CONFIGFS "/sys/kernel/config"

/* For a call that gives a negative number and errno on failure. Yields the result. */
#define CHECKED(call) checked(call, #call)
long checked(long result, const char *call);

/* Formats a string that lasts as long as the case does. */
const char *text_of(const char *format, ...) PRINTF(1, 2);

bool exists(const char *path);
/* The first path that matches a shell pattern, or NULL. */
const char *first_match(const char *pattern);
/* A file's first line, or "" if it cannot be read. */
const char *read_line(const char *path);
uint64_t read_number(const char *path);
/* These use one write(), as sysfs and its like need. The first returns the error. */
int try_write(const char *path, const char *text);
void write_text(const char *path, const char *text);
/* Writes files below `folder`, in the order of `list`: "PATH=VALUE PATH=VALUE", or NULL. */
void set_attributes(const char *folder, const char *list);
/* Makes the folder, and those above it. */
void make_folder(const char *path);
/* Mounts a file system that needs no device, unless something is mounted there. */
void mount_once(const char *type, const char *folder);

/* Starts a command of the shell. */
pid_t start_command(const char *command);
/* Whether it succeeded. */
bool await_process(pid_t pid);
void run_command(const char *command);

/* Loads modules, named with spaces between. The case is skipped if the kernel lacks one. */
void load_modules(const char *names);
/* Whether it is loaded as a module, and not built in. */
bool is_module(const char *name);
/* Removes those that are modules, in that order. */
void unload_modules(const char *names);

/* Has the kernel log their stacks, which tell where a step that does not end is stuck. */
void log_blocked_tasks(void);
/* Fails unless the condition comes true in time. `what` completes "waited for". */
#define WAIT_FOR(condition, what)                                              \
	for (struct rig_timer timer_ = rig_timer(rig_patience); !(condition);) \
	pause_or_fail(&timer_, what)
void pause_or_fail(const struct rig_timer *timer, const char *what);

/* The number of the NIC's network interface, which changes when its driver starts again, or 0. */
uint64_t interface_index(void);
/* Gives the interface its address if it has none, and waits until RDMA can use that. */
void restore_network(void);
