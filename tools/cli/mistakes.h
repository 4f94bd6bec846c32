/* --error-exitcode: the mistakes that the processes of one `rnicemu run` make. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct mistakes {
	int exit_status; /* 0 if they are not counted */
	json_t *allowed; /* an object whose keys are names; or NULL */
	json_int_t run;
};

/* The text after --allow. */
void mistakes_allow(struct mistakes *mistakes, const char *names);
/* Has the daemon count for the commands that we start from now on. */
void mistakes_start(struct mistakes *mistakes);
/* Names those that are not allowed, and then returns the exit status; or else 0. */
int mistakes_verdict(const struct mistakes *mistakes, const char *socket_path, const char *command);
