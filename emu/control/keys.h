/* What `rnicemu show mrs` and `rnicemu translate` see of a NIC's keys. */
#pragma once

#include "emu/control/control.h"
#include "hw/keys.h"

control_stream control_mrs;
/* It takes "key" and "address" as text, and optionally "nic". */
control_handler control_translate;

/* What a front end adds to a row, from the cookie that it gave the key. The NIC is locked. */
struct key_details {
	void (*describe_key)(json_t *row, const struct mkey_status *key, const struct model *model);
	void (*describe_step)(json_t *row, const struct translation_step *step,
			      const struct model *model);
};

void row_set_hex(json_t *row, const char *key, uint64_t value);
void row_set_count(json_t *row, const char *key, uint64_t value);
