#include "tools/cli/mistakes.h"

#include <unistd.h>

#include "tools/cli/cli.h"
#include "tools/cli/client.h"
#include "util/text.h"

void mistakes_allow(struct mistakes *mistakes, const char *names)
{
	char *list = xasprintf("%s", names);

	if (!mistakes->allowed)
		mistakes->allowed = json_object();
	/* A name may be pasted with the brackets that it has in a line. */
	for (char *rest = list, *name; (name = strsep(&rest, ", []"));)
		json_object_set_new_nocheck(mistakes->allowed, name, json_true());
	free(list);
}

void mistakes_start(struct mistakes *mistakes)
{
	char number[24];

	if (mistakes->allowed && !mistakes->exit_status)
		usage_error("--allow has no effect without --error-exitcode");
	if (!mistakes->exit_status)
		return;
	mistakes->run = (json_int_t)random_seed() << 31 | random_seed() | 1;
	snprintf(number, sizeof(number), "%llx", mistakes->run);
	setenv(RUN_ENV, number, true);
}

static json_t *ask_counts(json_int_t run, const char *socket_path, struct refusal *why)
{
	int connection = client_connect(socket_path, why);
	json_t *counts;

	if (connection < 0)
		return NULL;
	counts = ask_daemon(connection, json_pack("{ss sI}", "command", "mistakes", "run", run),
			    why);
	close(connection);
	return counts;
}

int mistakes_verdict(const struct mistakes *mistakes, const char *socket_path, const char *command)
{
	char list[1024] = "";
	json_t *counts, *count;
	struct refusal why;
	const char *name;

	if (!mistakes->exit_status)
		return 0;
	counts = ask_counts(mistakes->run, socket_path, &why);
	if (!counts) {
		complain("cannot learn whether '%s' made mistakes: %s", command, why.text);
		return EXIT_NO_DAEMON;
	}
	json_object_foreach(counts, name, count)
		if (!json_object_get(mistakes->allowed, name))
			text_append(list, sizeof(list), "%s%s (%lld)", list[0] ? ", " : "", name,
				    json_integer_value(count));
	json_decref(counts);
	if (!list[0])
		return 0;
	complain("'%s' made mistakes: %s; --allow NAME excuses one", command, list);
	return mistakes->exit_status;
}
