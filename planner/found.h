/* found.h: what a read-back found in the kernel, and how that differs from the plan. */
#pragma once
#include "planner/plan.h"

struct found {
	struct marker marker;
	uint32_t capacity[FAMILY_COUNT];
	struct tally tally;
	struct table elements; /* by the kernel's key: a slot's endpoint is no part of it */
	struct arena arena;
	struct buffer bounds; /* of ranges, until they are joined */
	struct buffer sizes;  /* of struct element: those of the size sets */
	size_t slots_most;    /* that these can stand for */
	bool repeated;	      /* an element came twice, so the dump has probably missed another */
	bool alien;	      /* the table holds what no element describes */
};

/* Take MSG_FOUND, MSG_ELEMENTS and MSG_READ_END. Each returns 0 or -EBADMSG. */
int found_take_marker(struct found *found, struct wire_reader *in);
int found_take_elements(struct found *found, struct wire_reader *in);
int found_take_end(struct found *found, struct wire_reader *in);
void found_done(struct found *found);

/* Removes and returns what the kernel has under this element's key, or NULL. */
const struct element *found_remove(struct found *found, const struct element *element);

/* Starts a new plan from the kernel's slots and UDP front ends, so that none moves or is forgotten.
 */
void found_seed(const struct found *found, struct plan *plan);
/*
 * Records in the plan the changes that turn what was found into it, using up what was found.
 * Returns false if the table must be refilled instead.
 */
bool found_reconcile(struct found *found, struct plan *plan);
