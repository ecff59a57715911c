/* worker.h: how the watcher, planner, applier and reporter start. */
#pragma once
#include "common/channel.h"
#include "common/settings.h"

/* A worker that the supervisor starts finds their channel here. */
#define SUPERVISOR_FD 3

/*
 * MSG_HELLO carries the worker's own /proc/self/stat, status and fd, open, in this order. Through
 * them the supervisor reads what the kernel says of it, even from another unit or container.
 * Without /proc the message carries none.
 */
enum { PROC_STAT, PROC_STATUS, PROC_FD, PROC_FILES };

/*
 * Names the process, opens the log, ignores SIGPIPE and the terminal's signals, makes the process
 * non-dumpable, sets no_new_privs, and drops every capability but those in the mask. Dies on
 * failure.
 */
void worker_begin(enum role role, uint32_t capabilities);

/*
 * Opens the channel on fd, says hello, takes the settings and applies those of the log. Dies on
 * failure. Later messages may have been read too: call channel_dispatch() before the first poll.
 */
void worker_join(struct channel *supervisor, int fd, struct settings *ret);
