#include "common/buffer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT_CAPACITY (256 * 1024)

void buffer_done(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

void buffer_reset(struct buffer *buffer)
{
	if (buffer->capacity > KEPT_CAPACITY)
		buffer_done(buffer);
	buffer->size = 0;
}

void *buffer_reserve(struct buffer *buffer, size_t size)
{
	if (!buffer->data || buffer->capacity - buffer->size < size) {
		buffer->capacity = MAX(MAX(buffer->capacity * 2, buffer->size + size), 16);
		buffer->data = xreallocarray(buffer->data, buffer->capacity, 1);
	}
	return buffer->data + buffer->size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
	if (size)
		memcpy(buffer_reserve(buffer, size), data, size);
	buffer->size += size;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
	if (size >= buffer->size) {
		buffer_reset(buffer);
	} else if (size) {
		buffer->size -= size;
		memmove(buffer->data, buffer->data + size, buffer->size);
	}
}

void buffer_puts(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
	const size_t guess = 128;
	va_list again;

	va_copy(again, arguments);
	int length = vsnprintf(buffer_reserve(buffer, guess), guess, format, arguments);
	if (length >= (int)guess)
		vsnprintf(buffer_reserve(buffer, (size_t)length + 1), (size_t)length + 1, format,
			  again);
	va_end(again);
	buffer->size += (size_t)MAX(length, 0);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(buffer, format, arguments);
	va_end(arguments);
}

char *buffer_text(struct buffer *buffer)
{
	*(char *)buffer_reserve(buffer, 1) = '\0';
	return (char *)buffer->data;
}

void buffer_put_escaped(struct buffer *buffer, const char *text)
{
	for (; *text; text++)
		if (*text >= ' ' && *text <= '~')
			buffer_append(buffer, text, 1);
		else
			buffer_printf(buffer, "\\x%02x", (uint8_t)*text);
}

/* Takes one UTF-8 sequence, or one byte of a broken one. */
static uint32_t take_code_point(const uint8_t **text)
{
	static const uint32_t least[] = { 0, 0x80, 0x800, 0x10000 };
	const uint8_t *at = (*text)++;

	if (*at < 0x80)
		return *at;
	if (*at < 0xc0 || *at > 0xf4)
		return 0xfffd;

	int more = *at < 0xe0 ? 1 : *at < 0xf0 ? 2 : 3;
	uint32_t code = *at & (0x3fU >> more);
	for (int i = 1; i <= more; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0xfffd;
		code = code << 6 | (at[i] & 0x3fU);
	}
	if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
		return 0xfffd;
	*text += more;
	return code;
}

void buffer_put_json(struct buffer *buffer, const char *text)
{
	buffer_puts(buffer, "\"");
	for (const uint8_t *at = (const uint8_t *)text; *at;) {
		uint32_t code = take_code_point(&at);

		if (code == '"' || code == '\\')
			buffer_printf(buffer, "\\%c", (char)code);
		else if (code >= ' ' && code <= '~')
			buffer_append(buffer, at - 1, 1);
		else if (code < 0x10000)
			buffer_printf(buffer, "\\u%04x", code);
		else
			buffer_printf(buffer, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10),
				      0xdc00 + (code & 0x3ff));
	}
	buffer_puts(buffer, "\"");
}

void buffer_put_comma(struct buffer *buffer)
{
	if (buffer->size && !strchr("[{", buffer->data[buffer->size - 1]))
		buffer_puts(buffer, ",");
}

/* Counted by hand because gmtime() opens the time zone file, which a sandbox forbids. */
void buffer_put_time(struct buffer *buffer, uint64_t wall)
{
	static const unsigned month_days[] = { 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 };
	unsigned second = (unsigned)(wall / SECOND % 86400),
		 day = (unsigned)(wall / SECOND / 86400);
	unsigned year = 1970, month = 0;

	for (;;) {
		bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
		unsigned days = month_days[month] + (month == 1 && leap);

		if (day < days)
			break;
		day -= days;
		month = (month + 1) % 12;
		year += month == 0;
	}
	buffer_printf(buffer, "%u-%02u-%02uT%02u:%02u:%02u.%06" PRIu64 "Z", year, month + 1,
		      day + 1, second / 3600, second / 60 % 60, second % 60,
		      wall % SECOND / MICROSECOND);
}
