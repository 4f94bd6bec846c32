/* --strict: whether the pages that a guest's kernel lists agree with what it says of them. */
#pragma once

#include "hw/mem/mkey.h"

/* These do nothing unless nic_checks_guest(). `what` names the list's owner: "CREATE_CQ". */
void check_page_alignment(struct nic *nic, const char *what, const struct mtt *mtt);

/* How a list ends, after the last page that the key's length reaches. */
enum list_end {
	LIST_END_EXACT,	  /* with empty entries alone */
	LIST_END_UNKNOWN, /* with stale padding, or with pages that a consumer has cut off */
};

/* For a key that has just become valid. Entries from `listed` on are left from an earlier use. */
void check_key_pages(struct nic *nic, const struct mkey *mkey, uint64_t listed, enum list_end end);
