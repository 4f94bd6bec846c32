#include "tests/oracle/cm_addresses.h"

#include <arpa/inet.h>
#include <string.h>

#include "tests/oracle/sequences.h"
#include "tests/oracle/transcript.h"

#define FIRST_EPHEMERAL_PORT 32768
#define PRIVILEGED_PORT 1023
/* Neither side has this address, or a route to it. */
#define FOREIGN_ADDRESS "198.51.100.1"

static struct sockaddr_in6 parse(const char *text, uint16_t port)
{
	union {
		struct sockaddr_in6 ipv6;
		struct sockaddr_in ipv4;
	} address = { .ipv6.sin6_port = htons(port) };

	if (inet_pton(AF_INET, text, &address.ipv4.sin_addr))
		address.ipv4.sin_family = AF_INET;
	else if (inet_pton(AF_INET6, text, &address.ipv6.sin6_addr))
		address.ipv6.sin6_family = AF_INET6;
	else if (!strcmp(text, "AF_UNIX"))
		address.ipv6.sin6_family = AF_UNIX;
	return address.ipv6;
}

struct sockaddr_in6 own_address(int port)
{
	return parse(OWN_ADDRESS, first_port() + port);
}

/* Each list ends with NULL. */
static const char *text_arg(const char *name, const char *const *usual, const char *const *odd)
{
	bool is_odd = next_is_odd();
	const char *const *list = is_odd ? odd : usual, *text;
	uint32_t count = 1;

	while (list[count])
		count++;
	text = list[below(count)];
	show_arg(name, is_odd, "%s", text);
	return text;
}

#define TEXTS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct sockaddr_in6 source_arg(int usual_port)
{
	const char *text = text_arg(
		"src", TEXTS(OWN_ADDRESS, OWN_ADDRESS, "0.0.0.0"),
		TEXTS("::", FOREIGN_ADDRESS, "224.1.2.3", "2001:db8::1", "AF_UNIX", "AF_UNSPEC"));
	int64_t port = arg("src_port", OF(usual_port),
			   OF(SERVER_PORT, OTHER_PORT, ANY_PORT, -PRIVILEGED_PORT));

	return parse(text, port >= 0 ? first_port() + port : port == ANY_PORT ? 0 : -port);
}

struct sockaddr_in6 destination_arg(void)
{
	const char *text = text_arg("dst", TEXTS(OWN_ADDRESS),
				    TEXTS(FOREIGN_ADDRESS, "2001:db8::1", "AF_UNIX", "AF_UNSPEC"));

	return parse(text, first_port() + arg("dst_port", OF(SERVER_PORT), OF(OTHER_PORT)));
}

struct sockaddr_in6 group_arg(void)
{
	return parse(text_arg("group", TEXTS("224.1.2.3", "239.0.0.9"),
			      TEXTS("ff0e::1", "0.0.0.0", OWN_ADDRESS, "AF_UNIX")),
		     0);
}

void address_field(const char *name, const void *address)
{
	const struct sockaddr_in6 *ipv6 = address;
	const struct sockaddr_in *ipv4 = address;
	unsigned int port = ntohs(ipv4->sin_port);
	char text[INET6_ADDRSTRLEN] = "none";

	if (ipv4->sin_family == AF_INET)
		inet_ntop(AF_INET, &ipv4->sin_addr, text, sizeof(text));
	else if (ipv4->sin_family == AF_INET6)
		inet_ntop(AF_INET6, &ipv6->sin6_addr, text, sizeof(text));
	if (port >= FIRST_EPHEMERAL_PORT)
		field(name, "%s/ephemeral", text);
	else if (port >= first_port())
		field(name, "%s/+%u", text, port - first_port());
	else
		field(name, "%s/%u", text, port);
}
