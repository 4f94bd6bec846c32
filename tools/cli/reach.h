/* Programs that the preload, and so the NICs, cannot reach. */
#pragma once

/* Says so, and what to do, if `command` names one as it would for execvp(). */
void warn_if_out_of_reach(const char *command);
