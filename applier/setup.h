/* setup.h: all that the applier does before it is confined. Each of these dies on failure. */
#pragma once
#include "applier/applier.h"

struct arguments {
	bool cleanup;
	const char *listen, *peer;
};

struct arguments setup_arguments(struct applier *applier, int argc, char **argv);
/* Opens the netlink sockets, and makes sure that no other applier runs in this namespace. */
void setup_kernel(struct applier *applier);
/* Returns the supervisor's connection, waiting for it if the applier was started on its own. */
int setup_supervisor(const struct applier *applier, const struct arguments *arguments);
