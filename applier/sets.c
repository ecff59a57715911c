/* sets.c: declares the table's sets to the kernel, in the way that nft expects to read them. */
#include <arpa/inet.h>
#include <libnftnl/set.h>
#include <libnftnl/udata.h>
#include <string.h>

#include "applier/ruleset.h"

#define PINS_MAX 262144

/* nft's numbers for its data types. A concatenation has six bits for each. */
enum { TYPE_INTEGER = 4, TYPE_IPV4 = 7, TYPE_IPV6, TYPE_PROTOCOL = 12, TYPE_PORT, TYPE_MARK = 19 };

/* A type is spelt with a letter for each field: address, protocol, service, integer or mark. */
static const char *const keys[] = {
	[SHAPE_FRONTEND] = "aps",   [SHAPE_RANGE] = "a",   [SHAPE_ADDRESS] = "a",
	[SHAPE_SOURCE] = "asa",	    [SHAPE_SLOT] = "apsi", [SHAPE_SIZE] = "aps",
	[SHAPE_PINNABLE] = "apsas",
};

static void note_listed(void *context, const struct nlmsghdr *message)
{
	struct attributes all = netlink_attributes(message);
	bool set = message->nlmsg_type == NFTABLES(NFT_MSG_NEWSET);
	struct listed listed = { 0 };

	if (!text_equal(netlink_string(all.at[NFTA_TABLE_NAME]), TABLE) ||
	    (set && netlink_number(all.at[NFTA_SET_FLAGS]) & NFT_SET_ANONYMOUS))
		return;
	text_copy(listed.name, sizeof(listed.name),
		  netlink_string(all.at[set ? NFTA_SET_NAME : NFTA_CHAIN_NAME]));
	if (set)
		listed.capacity = netlink_number(
			netlink_nested(all.at[NFTA_SET_DESC]).at[NFTA_SET_DESC_SIZE]);
	BUFFER_PUSH(context, listed);
}

void sets_list(int netlink, uint8_t verb, enum family family, struct buffer *ret)
{
	struct buffer request = { 0 };

	/* A table that is missing, or changes meanwhile, shows when the transaction is refused. */
	netlink_put_named(&request, verb, netlink_family(family), NLM_F_DUMP, TABLE, NULL);
	netlink_exchange(netlink, &request, note_listed, ret);
}

const char *sets_pins_name(bool local)
{
	return local ? "local-pins" : "pins";
}

static void describe(struct nftnl_set *set, enum family family, const char *fields, bool key)
{
	uint8_t sizes[NFT_REG32_COUNT] = { 0 };
	uint32_t type = 0, size = 0;

	for (size_t i = 0; fields[i]; i++) {
		static const uint8_t types[] = { TYPE_IPV4, TYPE_PROTOCOL, TYPE_PORT, TYPE_INTEGER,
						 TYPE_MARK };
		static const char letters[] = "apsim", widths[] = { 4, 1, 2, 4, 4 };
		size_t which = strchr(letters, fields[i]) - letters;
		bool v6 = fields[i] == 'a' && family == FAMILY_V6;

		type = type << 6 | (v6 ? TYPE_IPV6 : types[which]);
		sizes[i] = v6 ? 16 : widths[which];
		size += MNL_ALIGN(sizes[i]);
	}
	nftnl_set_set_u32(set, key ? NFTNL_SET_KEY_TYPE : NFTNL_SET_DATA_TYPE, type);
	nftnl_set_set_u32(set, key ? NFTNL_SET_KEY_LEN : NFTNL_SET_DATA_LEN, size);
	if (key && nftnl_set_get_u32(set, NFTNL_SET_FLAGS) & NFT_SET_CONCAT)
		nftnl_set_set_data(set, NFTNL_SET_DESC_CONCAT, sizes, strlen(fields));
}

/* Nests an expression as nft stores one: its kind, and then its numbers, tagged from 0. */
static void put_expression(struct nftnl_udata_buf *data, uint8_t tag, const uint32_t *words)
{
	struct nftnl_udata *outer = nftnl_udata_nest_start(data, tag);

	nftnl_udata_put_u32(data, 0, words[0]);

	struct nftnl_udata *inner = nftnl_udata_nest_start(data, 1);
	for (uint32_t i = 0; i < words[1]; i++)
		nftnl_udata_put_u32(data, i, words[2 + i]);
	nftnl_udata_nest_end(data, inner);
	nftnl_udata_nest_end(data, outer);
}

/*
 * typeof ip daddr . meta l4proto . th dport . numgen random mod 2 : ip daddr . th dport
 * A slot has no type that nft can name, so without this it could not read its own listing.
 */
static void put_typeof(struct nftnl_udata_buf *data, enum family family)
{
	enum { PAYLOAD = 7, META = 9, CONCAT = 13, NUMGEN = 23, TH = 11, IP = 12, IP6 = 13 };
	const uint32_t v4[] = { PAYLOAD, 2, IP, 12 }, v6[] = { PAYLOAD, 2, IP6, 9 };
	const uint32_t protocol[] = { META, 1, NFT_META_L4PROTO }, port[] = { PAYLOAD, 2, TH, 2 };
	const uint32_t slot[] = { NUMGEN, 3, NFT_NG_RANDOM, 2, 0 }, *daddr = family ? v6 : v4;
	const uint32_t *const parts[2][5] = { { daddr, protocol, port, slot }, { daddr, port } };

	for (int value = 0; value < 2; value++) {
		struct nftnl_udata *outer = nftnl_udata_nest_start(
			data, value ? NFTNL_UDATA_SET_DATA_TYPEOF : NFTNL_UDATA_SET_KEY_TYPEOF);

		nftnl_udata_put_u32(data, 0, CONCAT);

		struct nftnl_udata *inner = nftnl_udata_nest_start(data, 1);
		for (uint8_t i = 0; parts[value][i]; i++)
			put_expression(data, i, parts[value][i]);
		nftnl_udata_nest_end(data, inner);
		nftnl_udata_nest_end(data, outer);
	}
}

static void declare(struct batch *batch, enum family family, const char *name, const char *key,
		    uint32_t flags, uint32_t capacity)
{
	enum { ORDER_MIXED, ORDER_HOST, ORDER_NETWORK };
	struct nftnl_udata_buf *data = must_exist(nftnl_udata_buf_alloc(NFT_USERDATA_MAXLEN));
	struct nftnl_set *set = must_exist(nftnl_set_alloc());
	struct nlmsghdr *message = netlink_begin(batch_bytes(batch), NFTABLES(NFT_MSG_NEWSET),
						 netlink_family(family), NLM_F_CREATE);

	nftnl_set_set_u32(set, NFTNL_SET_ID, batch->bytes.size);
	nftnl_set_set_u32(set, NFTNL_SET_FLAGS, flags);
	describe(set, family, key, true);
	nftnl_udata_put_u32(data, NFTNL_UDATA_SET_KEYBYTEORDER,
			    key[1]	  ? ORDER_MIXED
			    : *key == 'm' ? ORDER_HOST
					  : ORDER_NETWORK);
	if (flags & NFT_SET_MAP) {
		describe(set, family, "as", false);
		nftnl_udata_put_u32(data, NFTNL_UDATA_SET_DATABYTEORDER, ORDER_MIXED);
	}
	if (strchr(key, 'i'))
		put_typeof(data, family);
	if (capacity)
		nftnl_set_set_u32(set, NFTNL_SET_DESC_SIZE, capacity);
	mnl_attr_put_strz(message, NFTA_SET_TABLE, TABLE);
	mnl_attr_put_strz(message, NFTA_SET_NAME, name);
	mnl_attr_put(message, NFTA_SET_USERDATA, nftnl_udata_buf_len(data),
		     nftnl_udata_buf_data(data));
	nftnl_set_nlmsg_build_payload(message, set);
	netlink_end(&batch->bytes, message);
	nftnl_set_free(set);
	nftnl_udata_buf_free(data);
}

static void declare_for(struct batch *batch, enum family family, struct element of,
			uint32_t capacity)
{
	static const uint32_t flags[SHAPE_PINNABLE + 1] = {
		[SHAPE_RANGE] = NFT_SET_INTERVAL,
		[SHAPE_SOURCE] = NFT_SET_INTERVAL | NFT_SET_CONCAT,
		[SHAPE_SLOT] = NFT_SET_MAP,
	};
	enum shape shape = element_shape(&of);

	declare(batch, family, element_set_name(&of).text,
		of.set == SET_HAIRPIN ? "aa" : keys[shape], flags[shape], capacity);
}

static bool stays(const char *name, enum rules rules, const struct family_layout *layout)
{
	struct element of;

	if (element_from_set_name(name, &of) < 0)
		return text_equal(name, MARKER_SET) || text_equal(name, sets_pins_name(false)) ||
		       text_equal(name, sets_pins_name(true));
	return rules != RULES_REFILLED &&
	       (of.set != SET_PINNABLE || layout_has_timeout(layout, of.number));
}

void sets_write(struct batch *batch, int netlink, enum family family, enum rules rules,
		const struct family_layout *layout)
{
	static const uint8_t protocols[] = { IPPROTO_TCP, IPPROTO_UDP, IPPROTO_SCTP };
	CLEANUP(buffer_done) struct buffer present = { 0 };

	if (rules != RULES_RECREATED)
		sets_list(netlink, NFT_MSG_GETSET, family, &present);
	for (size_t i = 0; i < BUFFER_COUNT(&present, struct listed); i++)
		if (!stays(BUFFER_ITEMS(&present, struct listed)[i].name, rules, layout))
			batch_put_named(batch, NFT_MSG_DELSET, family,
					BUFFER_ITEMS(&present, struct listed)[i].name);

	for (size_t i = 0; i < 2 * layout->timeout_count; i++)
		declare_for(batch, family,
			    (struct element){ .set = SET_PINNABLE,
					      .local = i % 2,
					      .number = layout->timeouts[i / 2] },
			    0);
	if (rules == RULES_AFFINITY)
		return;
	declare(batch, family, MARKER_SET, "m", 0, 0);
	for (unsigned set = 0; set < SET_ALLOWED; set++)
		declare_for(batch, family, (struct element){ .set = set }, 0);
	for (size_t i = 0; i < ARRAY_SIZE(protocols); i++)
		declare_for(
			batch, family,
			(struct element){ .set = SET_ALLOWED, .frontend.protocol = protocols[i] },
			0);
	for (int local = 0; local < 2; local++) {
		struct element of = { .set = SET_ENDPOINTS, .local = local };

		declare_for(batch, family, of, local ? 0 : layout->capacity);
		for (of.set = SET_SIZE, of.number = 1; of.number <= SLOTS_MAX; of.number *= 2)
			declare_for(batch, family, of, 0);
		declare(batch, family, sets_pins_name(local), "apsa",
			NFT_SET_MAP | NFT_SET_TIMEOUT | NFT_SET_EVAL, PINS_MAX);
	}
}
