#include "applier/audit.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define QUEUE_MAX (1024 * 1024)
#define FULL_QUEUE_MAX (64 * 1024 * 1024)
#define STREAMED_SIZE 3800

static void open_record(struct audit *audit, const char *event)
{
	buffer_printf(&audit->queue, "{\"event\":\"%s\",\"time\":\"", event);
	buffer_put_time(&audit->queue, clock_wall());
	buffer_puts(&audit->queue, "\"");
}

static bool has_room(const struct audit *audit)
{
	return audit->strict || audit->queue.size - audit->written <
					(audit->level == AUDIT_FULL ? FULL_QUEUE_MAX : QUEUE_MAX);
}

static void mark_loss(struct audit *audit)
{
	if (audit->lost == audit->lost_marked || !has_room(audit))
		return;
	open_record(audit, "lost");
	buffer_printf(&audit->queue, ",\"records\":%" PRIu64 "}\n",
		      audit->lost - audit->lost_marked);
	audit->lost_marked = audit->lost;
}

bool audit_flush(struct audit *audit)
{
	struct buffer *queue = &audit->queue;

	for (mark_loss(audit); audit->written < queue->size; mark_loss(audit)) {
		const uint8_t *line = queue->data + audit->written;
		const uint8_t *end = memchr(line, '\n', queue->size - audit->written);
		ssize_t size = write(STDOUT_FILENO, line, end + 1 - line);

		audit->broken = size < 0 && errno != EAGAIN;
		if (size <= 0)
			break;
		audit->written += size;
	}
	if (audit->written >= queue->size / 2) {
		buffer_consume(queue, audit->written);
		audit->written = 0;
	}
	return queue->size == 0;
}

void audit_record(struct audit *audit, const char *event, const char *fields, ...)
{
	va_list arguments;

	audit_flush(audit);
	if (!has_room(audit)) {
		audit->lost++;
		return;
	}
	open_record(audit, event);
	va_start(arguments, fields);
	buffer_vprintf(&audit->queue, fields, arguments);
	va_end(arguments);
	buffer_puts(&audit->queue, "}\n");
	audit_flush(audit);
}

bool audit_list_add(struct audit_list *list, size_t most, const char *item)
{
	if (list->omitted || list->items.size + strlen(item) >= most) {
		list->omitted++;
		return false;
	}
	buffer_put_comma(&list->items);
	buffer_puts(&list->items, item);
	return true;
}

void audit_list_done(struct audit_list *list)
{
	buffer_done(&list->items);
	list->omitted = 0;
}

void audit_stream(struct audit *audit, struct audit_list *list, const char *event,
		  const char *fields, const char *item)
{
	if (audit->level != AUDIT_FULL || (item && audit_list_add(list, STREAMED_SIZE, item)))
		return;
	if (list->items.size)
		audit_record(audit, event, "%s%s]", fields, buffer_text(&list->items));
	audit_list_done(list);
	if (item)
		audit_list_add(list, STREAMED_SIZE, item);
}
