/* The messages between `rnicemu vm` and its agent in a guest, over one virtio port. */
#pragma once

#include <stdint.h>

/* An argument or a variable has at most this many bytes on Linux. */
#define VM_MAX_PAYLOAD (128 * 1024)
#define VM_CHUNK (32 * 1024)

enum vm_message_type {
	/* To the guest. The first three carry a string and its NUL. */
	VM_ARGUMENT,
	VM_VARIABLE,
	VM_FOLDER,
	VM_START,  /* struct vm_start */
	VM_INPUT,  /* one for each VM_WANT_INPUT; an empty one is the end */
	VM_RESIZE, /* struct winsize */

	/* From the guest. */
	VM_READY,
	VM_ALIVE, /* each second */
	VM_WANT_INPUT,
	VM_STDOUT,
	VM_STDERR,
	VM_EXIT,    /* a byte with COMMAND's status, as a shell gives it */
	VM_TAINTED, /* the kernel has warned or oopsed */
};

struct vm_header {
	uint32_t type, length;
};

struct vm_start {
	uint8_t on_terminal[3]; /* for each standard stream */
};
