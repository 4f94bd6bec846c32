/* Memory to share with a client. */
#pragma once

#include <stddef.h>

/* Maps a new zeroed memfd, which no holder can shrink under us. NULL and errno on failure. */
void *shm_create(const char *name, size_t size, int *fd);
