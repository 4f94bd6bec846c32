/* A pcap file of Ethernet frames. Any thread may add to it, and none waits for the disk. */
#pragma once

#include "util/parse.h"

struct capture;

int capture_open(const char *path, struct capture **capture, struct reason *why);
/* Writes what is still queued. */
void capture_close(struct capture *capture);
