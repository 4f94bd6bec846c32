/* What a NIC does to frames for its netdev: checksums and segmentation. */
#pragma once

#include "wire/ethernet.h"
#include "wire/link.h"

/* Cuts one large TCP or UDP frame into frames of `mss` payload bytes. */
struct segmenter {
	const uint8_t *frame;
	struct frame_layout layout;
	size_t header_size; /* up to the payload */
	size_t mss;
	unsigned int count, done;
};

/* Does nothing for a protocol that a NIC does not know. */
void offload_checksums(uint8_t *frame, const struct frame_layout *layout,
		       const struct send_offloads *offloads);
struct frame_checks offload_check(const uint8_t *frame, const struct frame_layout *layout);

/* False unless the frame holds a whole TCP or UDP header. */
bool segmenter_init(struct segmenter *segmenter, const uint8_t *frame, size_t size,
		    const struct frame_layout *layout, uint16_t mss);
/* The size of the frame that segmenter_next() writes next. None is larger than the first. */
size_t segmenter_size(const struct segmenter *segmenter);
void segmenter_next(struct segmenter *segmenter, uint8_t *out);
