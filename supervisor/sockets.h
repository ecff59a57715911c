/* sockets.h: the two Unix sockets that have paths: sluicectl's and a separate applier's. */
#pragma once
#include "supervisor/config.h"

/* Returns the listening control socket, or -1 for none, with a warning if one was wanted. */
int sockets_listen_control(const struct config *config);

/* Connects without waiting. Returns the descriptor or a negative errno. */
int sockets_connect(const char *path);
