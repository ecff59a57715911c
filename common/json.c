#include "common/json.h"

#include <inttypes.h>

void put_name(struct buffer *out, const char *name)
{
	buffer_put_comma(out);
	if (name)
		buffer_printf(out, "\"%s\":", name);
}

void put_open(struct buffer *out, const char *name, char bracket)
{
	put_name(out, name);
	buffer_append(out, &bracket, 1);
}

void put_text(struct buffer *out, const char *name, const char *text)
{
	put_name(out, name);
	buffer_put_json(out, text ? text : "");
}

void put_number(struct buffer *out, const char *name, uint64_t number)
{
	put_name(out, name);
	buffer_printf(out, "%" PRIu64, number);
}

void put_hex(struct buffer *out, const char *name, uint64_t number)
{
	put_name(out, name);
	buffer_printf(out, "\"%016" PRIx64 "\"", number);
}

void put_bool(struct buffer *out, const char *name, bool value)
{
	put_name(out, name);
	buffer_puts(out, value ? "true" : "false");
}
