/* problems.h: the lists of what is wrong that several commands end with. */
#pragma once
#include <jansson.h>

/* An array of {"kind", "object", "reasons"}. An empty one prints nothing. */
void problems_print_skipped(const json_t *skipped);
/* One {"problem", "remedy"}. */
void problems_print_finding(const json_t *finding);
