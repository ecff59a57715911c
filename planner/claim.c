#include "planner/claim.h"

#include <stdlib.h>
#include <string.h>

/* A ClusterIP first, then the older Service, then the name. */
static bool beats(const struct claim *a, const struct claim *b)
{
	if (a->is_cluster_ip != b->is_cluster_ip)
		return a->is_cluster_ip;
	if (a->service->created != b->service->created)
		return a->service->created < b->service->created;
	return strcmp(a->service->key, b->service->key) < 0;
}

static void elect(struct plan *plan, struct front *front)
{
	const struct claim *best = front->claims;

	for (const struct claim *claim = front->claims; claim; claim = claim->rival)
		if (claim != best && beats(claim, best))
			best = claim;
	if (!best)
		plan_touch_front(plan, &front->address);
	if (front->winner == (best ? best->service : NULL))
		return;
	front->winner = best ? best->service : NULL;
	for (const struct claim *claim = front->claims; claim; claim = claim->rival)
		model_mark_dirty(plan->model, claim->service);
}

static void renew(struct plan *plan, struct service *service, const struct wanted *wanted)
{
	struct front *front = plan_find_front(plan, &wanted->address);
	struct claim *claim;

	if (!front)
		front = plan_touch_front(plan, &wanted->address);
	for (claim = front->claims; claim && claim->service != service;)
		claim = claim->rival;
	if (!claim) {
		claim = xcalloc(1, sizeof(*claim));
		*claim = (struct claim){ front, service, front->claims, service->claims };
		front->claims = service->claims = claim;
	}
	claim->is_cluster_ip = wanted->role == FRONT_CLUSTER_IP;
	claim->renewed = true;
}

static void withdraw(struct claim *claim)
{
	struct claim **link = &claim->front->claims;

	while (*link != claim)
		link = &(*link)->rival;
	*link = claim->rival;
	free(claim);
}

void claims_update(struct plan *plan, struct service *service, const struct decision *decision)
{
	service->created = decision->record.created;
	for (size_t p = 0; p < decision->port_count; p++)
		for (size_t i = 0; i < decision->ports[p].frontend_count; i++)
			if (!decision->ports[p].frontends[i].skipped)
				renew(plan, service, &decision->ports[p].frontends[i]);

	for (struct claim **link = &service->claims; *link;) {
		struct claim *claim = *link;
		struct front *front = claim->front;

		if (claim->renewed) {
			claim->renewed = false;
			link = &claim->next;
		} else {
			*link = claim->next;
			withdraw(claim);
		}
		elect(plan, front);
	}
}
