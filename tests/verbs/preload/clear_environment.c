/* Clears its environment between listing the devices and opening one. Exits with 0 if it opens. */
#include <infiniband/verbs.h>
#include <stdlib.h>

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_port_attr port;

	clearenv();
	context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
	ibv_free_device_list(devices);
	if (!context)
		return EXIT_FAILURE;
	/* This earns an explaining line. */
	ibv_query_port(context, 2, &port);
	return ibv_close_device(context);
}
