/* front.h: turns what one front end should be into changes of its elements. */
#pragma once
#include "planner/plan.h"

/* Makes the front end what is wanted of it, or with NULL nothing. Call it once in a round at most.
 */
void front_apply(struct plan *plan, struct front *front, const struct wanted *wanted,
		 const struct service_port *port, uint32_t seconds);
void front_walk(const struct front *front, element_visitor *visit, void *context);
void front_free(struct front *front);

/* Takes and gives back a share of an address in SET_HAIRPIN or SET_CLUSTER_IPS. */
struct shared *shared_take(struct plan *plan, enum set set, const struct ip *ip);
void shared_give(struct plan *plan, struct shared *shared);

/* Records the changes between two reduced lists of ranges, as elements like the given one. */
void ranges_diff(struct changes *changes, const struct element *like, const struct cidr *old,
		 size_t old_count, const struct cidr *new, size_t new_count);
struct element range_element(const struct element *like, const struct cidr *range);
