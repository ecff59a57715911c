/* sweep.c: deletes stale UDP flows and pins, a datagram at a time, until a pass finds none. */
#include <linux/netfilter/nfnetlink_conntrack.h>

#include "applier/applier.h"

#define KEPT_MAX (4 * 1024 * 1024)
#define PASSES_MAX 4
#define DELETIONS_SIZE (8 * 1024 * 1024)

struct kept {
	struct element key; /* with no number, and for an endpoint no side */
	uint32_t number;
};

static const struct kept *find(const struct sweep *sweep, struct element key)
{
	return table_find(&sweep->kept, &key, sizeof(key));
}

static void keep(struct sweep *sweep, const struct element *element)
{
	struct element key = *element;

	key.number = 0;
	key.local &= key.set == SET_PINNABLE;

	struct kept *kept = table_find(&sweep->kept, &key, sizeof(key));
	if (!kept) {
		kept = arena_alloc(&sweep->arena, 1, sizeof(*kept));
		kept->key = key;
		table_insert(&sweep->kept, &kept->key, sizeof(key));
	}
	kept->number = element->number;
}

void sweep_spare(struct sweep *sweep, const struct element *element)
{
	bool flow = element->set == SET_ENDPOINTS && element->frontend.protocol == IPPROTO_UDP;

	if (sweep->stage && sweep->kept.count < KEPT_MAX && (flow || element->set == SET_PINNABLE))
		keep(sweep, element);
}

static bool is_stale(const struct sweep *sweep, struct frontend to, struct frontend reply)
{
	bool translated = !ip_equal(&to.ip, &reply.ip) || to.port != reply.port;
	bool to_host = find(sweep, (struct element){ { to.ip }, SET_NODEPORT_CIDRS });
	struct element endpoint = { to, SET_ENDPOINTS, .target = { reply.ip, 0, reply.port } };
	bool stale = false;

	/* As in the rules, a front end on the very address comes before a NodePort. */
	for (int nodeport = 0; nodeport <= to_host; nodeport++) {
		if (find(sweep, endpoint))
			return false;
		if (find(sweep, (struct element){ endpoint.frontend, SET_FRONTENDS }))
			return true;
		stale |= translated &&
			 find(sweep, (struct element){ endpoint.frontend, SET_RETIRED });
		endpoint.frontend.ip = (struct ip){ .family = to.ip.family };
	}
	return stale;
}

static void judge_flow(void *context, const struct nlmsghdr *message)
{
	static const uint16_t identity[] = { CTA_TUPLE_ORIG, CTA_ZONE, CTA_ID };
	struct attributes all = netlink_attributes(message);
	struct frontend to = netlink_tuple_end(all.at[CTA_TUPLE_ORIG], false);
	struct sweep *sweep = context;

	if (to.protocol != IPPROTO_UDP ||
	    !is_stale(sweep, to, netlink_tuple_end(all.at[CTA_TUPLE_REPLY], true)))
		return;

	struct nlmsghdr *request =
		netlink_begin(&sweep->deletions.bytes, CONNTRACK(IPCTNL_MSG_CT_DELETE),
			      netlink_family(to.ip.family), 0);
	for (size_t i = 0; i < ARRAY_SIZE(identity); i++) {
		const struct nlattr *part = all.at[identity[i]];

		if (part)
			mnl_attr_put(request, part->nla_type, mnl_attr_get_payload_len(part),
				     mnl_attr_get_payload(part));
	}
	netlink_end(&sweep->deletions.bytes, request);
	sweep->flows_deleted[to.ip.family]++;
	sweep->deleted_in_pass++;
}

static void judge_pin(void *context, const struct entry *entry)
{
	struct sweep *sweep = context;
	enum family family = sweep->map / 2;
	struct element pin = { { { family } }, SET_ENDPOINTS, sweep->map % 2 };
	struct entry key = { entry->key, .flags = entry->flags }, again = *entry;

	/* A pin reads as a slot would, but for the client's address in the slot's place. */
	entry_to_element(entry, &pin);
	pin.set = SET_PINNABLE;
	pin.number = 0;

	const struct kept *kept = find(sweep, pin);
	bool named = sweep->pins == PINS_ALL ||
		     find(sweep, (struct element){ pin.frontend, SET_STICKY });
	again.timeout = kept ? kept->number * UINT64_C(1000) : 0;
	if (kept ? entry->expiration <= again.timeout : !named)
		return;
	/* Add, so that one just expired fails nothing; delete; and add if it is only shortened. */
	for (int step = 0; step < (kept ? 3 : 2); step++)
		batch_put_entry(&sweep->deletions,
				step == 1 ? NFT_MSG_DELSETELEM : NFT_MSG_NEWSETELEM, family,
				PINS(pin.local), step == 1 ? &key : &again);
	sweep->pins_deleted += !kept;
	sweep->deleted_in_pass++;
}

void sweep_abandon(struct sweep *sweep)
{
	while (netlink_step(sweep->netlink, NULL, NULL) != 0)
		continue;
	table_done(&sweep->kept);
	arena_done(&sweep->arena);
	buffer_done(&sweep->deletions.bytes);
	*sweep = (struct sweep){ .netlink = sweep->netlink };
}

/* Starts a pass over the current map or the flows, or reports that none is left. */
static void start_pass(struct applier *applier)
{
	struct sweep *sweep = &applier->sweep;
	struct buffer request = { 0 };

	sweep->deleted_in_pass = 0;
	if (sweep->pins != PINS_NONE && sweep->map < 2 * FAMILY_COUNT) {
		/* Pins go first, or they would lead a new flow to where the deleted one went. */
		sweep->stage = SWEEP_PINS;
		entries_request(sweep->netlink, sweep->map / 2, PINS(sweep->map % 2));
	} else if (sweep->flows) {
		sweep->stage = SWEEP_FLOWS;
		netlink_end(&request, netlink_begin(&request, CONNTRACK(IPCTNL_MSG_CT_GET),
						    AF_UNSPEC, NLM_F_DUMP));
		netlink_send(sweep->netlink, &request);
	} else {
		size_t flows = sweep->flows_deleted[FAMILY_V4] + sweep->flows_deleted[FAMILY_V6];

		if (flows || sweep->pins_deleted)
			audit_record(&applier->audit, "sweep", ",\"flows\":%zu,\"pins\":%zu", flows,
				     sweep->pins_deleted);
		wire_put_u8(channel_begin(&applier->planner, MSG_SWEPT), sweep->outcome);
		FOR_EACH_FAMILY(family)
			wire_put_u32(&applier->planner.out, sweep->flows_deleted[family]);
		channel_end(&applier->planner);
		sweep_abandon(sweep);
	}
}

void sweep_step(struct applier *applier)
{
	struct sweep *sweep = &applier->sweep;
	bool pins = sweep->stage == SWEEP_PINS;
	struct visitor visitor = { judge_pin, sweep };
	int r = pins ? netlink_step(sweep->netlink, entries_visit, &visitor)
		     : netlink_step(sweep->netlink, judge_flow, sweep);

	/* A set's dump resumes by count, so it skips as many pins as are deleted meanwhile. */
	if (!pins)
		netlink_exchange(applier->netlink, &sweep->deletions.bytes, NULL, NULL);
	else if (!r || sweep->deletions.bytes.size > MIN(applier->batch_most / 4, DELETIONS_SIZE))
		monitor_commit(applier, &sweep->deletions, applier->marker.epoch);
	sweep->outcome = r < 0 && r != -ENOENT ? SWEPT_FAILED : sweep->outcome;
	if (r != 0)
		return;
	if (!sweep->deleted_in_pass || ++sweep->passes == PASSES_MAX) {
		if (sweep->deleted_in_pass)
			sweep->outcome = MAX(sweep->outcome, pins ? SWEPT_FAILED : SWEPT_RECURRING);
		sweep->passes = 0;
		sweep->flows &= pins;
		sweep->map += pins;
	}
	start_pass(applier);
}

int sweep_handle(struct applier *applier, struct message *message)
{
	struct wire_reader *in = &message->in;
	struct sweep *sweep = &applier->sweep;

	if (sweep->stage != SWEEP_IDLE)
		return -EPROTO;
	if (message->type == MSG_SWEEP) {
		sweep->flows = wire_get_bool(in);
		sweep->pins = wire_get_enum(in, PIN_SCOPES);
		if (wire_end(in) == 0)
			start_pass(applier);
	}
	while (message->type == MSG_KEEP && wire_more(in)) {
		struct element element = element_get(in);

		wire_require(in, sweep->kept.count < KEPT_MAX);
		if (element.set == SET_FRONTENDS &&
		    limits_check_element(&applier->limits, &element))
			return -EPERM;
		keep(sweep, &element);
	}
	return wire_end(in);
}
