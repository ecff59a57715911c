/* audit.h: the audit log on standard output, which docs/audit.md describes. Nothing here blocks. */
#pragma once
#include "common/buffer.h"

enum audit_level { AUDIT_SUMMARY, AUDIT_CHANGES, AUDIT_FULL, AUDIT_LEVELS };

/* The items of a JSON array, cut short so that a record goes into a pipe in one piece. */
struct audit_list {
	struct buffer items;
	size_t omitted;
};

#define AUDIT_CAUSES_SIZE 1200
#define AUDIT_CHANGES_SIZE 2400

struct audit {
	enum audit_level level;
	bool strict;
	bool broken; /* the last write failed, and not for want of room */
	struct buffer queue;
	size_t written;
	uint64_t lost, lost_marked;
};

/* Queues {"event":EVENT,"time":NOW FIELDS}, or counts it as lost. Each field starts with a comma.
 */
void audit_record(struct audit *audit, const char *event, const char *fields, ...) PRINTF(3, 4);
/* Writes what the reader takes now. Returns whether that was everything. */
bool audit_flush(struct audit *audit);

/* Adds an item, or counts it if the list would grow past most bytes. Returns whether it was added.
 */
bool audit_list_add(struct audit_list *list, size_t most, const char *item);
void audit_list_done(struct audit_list *list);
/*
 * At the full level, gathers items into as many records as they need, whose fields end in an open
 * array. A NULL item writes the last record.
 */
void audit_stream(struct audit *audit, struct audit_list *list, const char *event,
		  const char *fields, const char *item);
