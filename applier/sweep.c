/* sweep.c: deletes stale UDP flows and pins, a datagram at a time, until a pass finds none. */
#include <linux/netfilter/nfnetlink_conntrack.h>

#include "applier/applier.h"

#define CONNTRACK(message) (NFNL_SUBSYS_CTNETLINK << 8 | (message))
#define KEPT_MAX (4 * 1024 * 1024)
#define PASSES_MAX 4 /* Another program's NAT may make a flow again as fast as it is deleted. */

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

	if (sweep->stage != SWEEP_IDLE && (flow || element->set == SET_PINNABLE))
		keep(sweep, element);
}

/* The destination of a flow's original direction, or the source of its replies. */
static struct frontend tuple_end(const struct nlattr *tuple, bool source)
{
	struct attributes all = netlink_nested(tuple), ips = netlink_nested(all.at[CTA_TUPLE_IP]);
	struct attributes ports = netlink_nested(all.at[CTA_TUPLE_PROTO]);
	const struct nlattr *v4 = ips.at[source ? CTA_IP_V4_SRC : CTA_IP_V4_DST];
	const struct nlattr *ip = v4 ? v4 : ips.at[source ? CTA_IP_V6_SRC : CTA_IP_V6_DST];

	return (struct frontend){
		ip ? ip_from_bytes(v4 ? FAMILY_V4 : FAMILY_V6, mnl_attr_get_payload(ip))
		   : (struct ip){ 0 },
		netlink_number(ports.at[CTA_PROTO_NUM]),
		netlink_number(ports.at[source ? CTA_PROTO_SRC_PORT : CTA_PROTO_DST_PORT]),
	};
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
	struct frontend to = tuple_end(all.at[CTA_TUPLE_ORIG], false);
	struct sweep *sweep = context;

	if (to.protocol != IPPROTO_UDP ||
	    !is_stale(sweep, to, tuple_end(all.at[CTA_TUPLE_REPLY], true)))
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
	struct element pin = { .frontend.ip.family = family,
			       .set = SET_ENDPOINTS,
			       .local = sweep->map % 2 };
	struct entry key = { .key = entry->key };

	/* A pin reads as a slot would, but for the client's address in the slot's place. */
	entry_to_element(entry, &pin);
	pin.set = SET_PINNABLE;
	pin.number = 0;

	const struct kept *kept = find(sweep, pin);
	uint64_t timeout = kept ? kept->number * UINT64_C(1000) : 0;
	if (kept ? entry->expiration <= timeout
		 : sweep->pins != PINS_ALL &&
			    !find(sweep, (struct element){ pin.frontend, SET_STICKY }))
		return;
	batch_put_entry(&sweep->deletions, NFT_MSG_DELSETELEM, family, sets_pins_name(pin.local),
			&key);
	if (kept) /* Its Service's timeout has been shortened. */
		batch_put_entry(
			&sweep->deletions, NFT_MSG_NEWSETELEM, family, sets_pins_name(pin.local),
			&(struct entry){ entry->key, .value = entry->value, .timeout = timeout });
	sweep->pins_deleted += !kept;
	sweep->deleted_in_pass++;
}

static void judge_pins(void *sweep, const struct nlmsghdr *message)
{
	entries_visit(message, judge_pin, sweep);
}

void sweep_abandon(struct sweep *sweep)
{
	while (netlink_step(sweep->netlink, NULL, NULL) != 0)
		continue;
	table_done(&sweep->kept);
	arena_done(&sweep->arena);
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
		netlink_put_named(&request, NFT_MSG_GETSETELEM, netlink_family(sweep->map / 2),
				  NLM_F_DUMP, TABLE, sets_pins_name(sweep->map % 2));
	} else if (sweep->flows) {
		sweep->stage = SWEEP_FLOWS;
		netlink_end(&request, netlink_begin(&request, CONNTRACK(IPCTNL_MSG_CT_GET),
						    AF_UNSPEC, NLM_F_DUMP));
	} else {
		size_t flows = sweep->flows_deleted[FAMILY_V4] + sweep->flows_deleted[FAMILY_V6];

		if (flows || sweep->pins_deleted)
			audit_record(&applier->audit, "sweep", ",\"flows\":%zu,\"pins\":%zu", flows,
				     sweep->pins_deleted);
		wire_put_u8(channel_begin(&applier->planner, MSG_SWEPT), !sweep->failed);
		FOR_EACH_FAMILY(family)
			wire_put_u32(&applier->planner.out, sweep->flows_deleted[family]);
		channel_end(&applier->planner);
		sweep_abandon(sweep);
	}
	sweep->failed |= netlink_send(sweep->netlink, &request) < 0;
}

void sweep_step(struct applier *applier)
{
	struct sweep *sweep = &applier->sweep;
	bool pins = sweep->stage == SWEEP_PINS;
	int r = netlink_step(sweep->netlink, pins ? judge_pins : judge_flow, sweep);

	/* A deletion fails if its entry has expired meanwhile. The next pass shows what is left. */
	if (pins)
		batch_commit(&sweep->deletions, applier->netlink);
	else
		netlink_exchange(applier->netlink, &sweep->deletions.bytes, NULL, NULL);
	sweep->failed |= r < 0 && r != -ENOENT;
	if (r != 0)
		return;
	if (!sweep->deleted_in_pass || ++sweep->passes == PASSES_MAX) {
		sweep->failed |= sweep->deleted_in_pass > 0;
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
