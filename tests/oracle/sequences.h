/* The kinds of sequence. Each runs in a process of its own, on the first device. */
#pragma once

/* The address of the NIC, on both sides, and the index of its RoCE v2 GID. */
#define OWN_ADDRESS "192.0.2.1"
#define OWN_GID_INDEX 3
/* How long to wait for something that must come. */
#define PATIENCE_SECONDS 30

void device_sequence(void);
void sysfs_sequence(void);
void objects_sequence(void);
void states_sequence(void);
void traffic_sequence(void);
void commands_sequence(void);
void methods_sequence(void);
void cm_commands_sequence(void);
void cm_library_sequence(void);

/* The first of a few CM ports that no recent sequence has used. */
unsigned int first_port(void);
