/*
 * send_frames CAPTURE: sends a frame from one guest to another for each line "CHECKSUMS MSS HEX" of
 * the input. For each frame that arrives it prints its size, ip_ok, l4_ok and the sum.
 */
#include <stdio.h>
#include <stdlib.h>

#include "wire/capture.h"
#include "wire/link.h"
#include "wire/switch/switch.h"

static void print_drop(void *nic, enum link_drop kind, uint32_t qpn, const char *why)
{
	printf("dropped: %s\n", why);
}

static void print_frame(void *nic, const uint8_t *frame, size_t size,
			const struct frame_checks *checks)
{
	printf("%zu\t%d\t%d\t%04x\n", size, checks->ip_ok, checks->l4_ok, checks->sum);
}

static void send_line(struct link *link, char *line)
{
	static uint8_t frame[128 * KiB];
	struct send_offloads offloads = { 0 };
	size_t size = 0;

	offloads.ip_checksum = offloads.l4_checksum = strtoul(line, &line, 10);
	offloads.mss = strtoul(line, &line, 10);
	for (line++; line[0] && line[1] && size < sizeof(frame); line += 2)
		frame[size++] = strtoul((char[]){ line[0], line[1], '\0' }, NULL, 16);
	link_send_frame(link, frame, size, &offloads);
}

int main(int argc, char **argv)
{
	static const struct link_ops ops = { .dropped = print_drop, .frame = print_frame };
	struct link_config config = { .kind = LINK_GUEST };
	struct refusal why = { .text = "usage: send_frames CAPTURE" };
	struct link *from, *to;
	size_t room = 0;
	char *line = NULL;

	if (argc != 2 || capture_open(argv[1], &config.capture, &why) ||
	    switch_open(&(struct vxlan_config){ 0 }, config.capture, &config.ethernet_switch,
			&why) ||
	    link_open(&config, &from, &why) || link_open(&config, &to, &why)) {
		fprintf(stderr, "%s\n", why.text);
		return EXIT_FAILURE;
	}
	link_attach(from, &ops, NULL);
	link_attach(to, &ops, NULL);
	while (getline(&line, &room, stdin) > 0) {
		send_line(from, line);
		while (link_poll(to))
			;
	}
	free(line);
	link_close(from);
	link_close(to);
	switch_close(config.ethernet_switch);
	capture_close(config.capture);
	return EXIT_SUCCESS;
}
