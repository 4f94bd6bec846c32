/* rnicemu daemon, stop and env: a daemon that outlives any one command. */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "tools/cli/client.h"
#include "tools/cli/environment.h"
#include "tools/cli/launch.h"

int daemon_main(int argc, char **argv)
{
	static const struct option options[] = {
		LAUNCH_OPTIONS,
		{ "quiet", no_argument, NULL, 'q' },
		{ "export", required_argument, NULL, 'x' },
		{ "detach", no_argument, NULL, 'd' },
		{ 0 },
	};
	static struct launch launch;
	bool detach = false;
	struct refusal why;
	int status;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		if (option == 'd')
			detach = true;
		else if (option == 'x')
			environment_export(optarg);
		else if (option == 'q')
			launch.config.quiet = true;
		else
			launch_option(&launch, option, optarg);
	}
	no_more_operands(argc, argv);
	launch_complete(&launch);
	socket_path_shared(&launch.location);
	status = detach ? launch_detached(&launch, &why) : launch_foreground(&launch, &why);
	if (status < 0)
		die("%s", why.text);
	return status;
}

int stop_main(int argc, char **argv)
{
	char alerts[4096];
	ssize_t length;
	int gone;

	next_option(argc, argv, (const struct option[]){ { 0 } });
	no_more_operands(argc, argv);
	gone = stream_from_daemon(json_pack("{ss}", "command", "stop"));
	while ((length = read(gone, alerts, sizeof(alerts))) > 0)
		fwrite(alerts, 1, length, stderr);
	if (length < 0)
		die("cannot wait for the daemon: %s", strerror(errno));
	return EXIT_SUCCESS;
}

int env_main(int argc, char **argv)
{
	static const struct option options[] = { { "quiet", no_argument, NULL, 'q' }, { 0 } };
	struct socket_path location;
	struct refusal why;
	bool quiet = false;

	while (next_option(argc, argv, options) != -1)
		quiet = true;
	no_more_operands(argc, argv);
	socket_path_shared(&location);
	/* The exports are still right for a daemon that starts later. */
	if (client_connect(location.socket, &why) < 0)
		complain("%s", why.text);
	environment_enter(location.socket, quiet);
	environment_print();
	return EXIT_SUCCESS;
}
