/* metrics.h: a view in Prometheus' text format, under kube-proxy's names and our own. */
#pragma once
#include "reporter/view.h"

void metrics_put(struct buffer *out, const struct view *view, uint64_t now);
/* process_start_time_seconds alone, for /metrics/slis. */
void metrics_put_start_time(struct buffer *out, const struct view *view);
