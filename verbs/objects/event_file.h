/* A file of asynchronous events, of completions, or of a driver's own. It needs the NIC's lock. */
#pragma once

#include "verbs/abi/command.h"

/* Gives the call the file, and its number as call_give_fd() does. The file holds one reference. */
int event_file_new(struct command *cmd, enum file_kind kind, uint64_t address, uint32_t width,
		   struct event_file **events);
struct event_file *event_file_get(struct event_file *events);
void event_file_put(struct event_file *events);
/* NULL unless the caller's descriptor is a file of that kind, and of this device. */
struct event_file *event_file_find(struct command *cmd, int fd, enum file_kind kind);
/* Posts an event of the device or its port to every file of asynchronous events. */
void event_files_broadcast(struct device *dev, uint64_t element, enum ibv_event_type type);
/* The device is gone: its files give that as their last event, and end. Takes the lock itself. */
void event_files_hang_up(struct device *dev);

/*
 * `element` is the user's handle of `object`, or the port's number for NULL. A completion channel
 * ignores `type`. False if the application will never get the event.
 */
bool event_file_post(struct event_file *events, struct uobject *object, uint64_t element,
		     enum ibv_event_type type);
/* For a new FILE_DRIVER_EVENTS: each read() gives one record of that size. */
void event_file_set_record_size(struct event_file *events, size_t size);
/* The record's first bytes, as many as the file's records have. */
bool event_file_post_record(struct event_file *events, struct uobject *object, const void *record);
/* Frees the object's events that have not reached a pipe, and takes them off its counts. */
void uobject_drop_backlog(struct uobject *object);
/* `object` is a copy that takes the original's place. */
void uobject_inherit_backlog(struct uobject *object);
/* Takes the events of that handle back out of the pipe, and returns how many there were. */
uint32_t event_file_take_back(struct event_file *events, uint64_t user_handle);
