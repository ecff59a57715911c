#include "reporter/view.h"

/* Workers are heard from once a second, whatever the sync period is. */
#define SILENCE_MIN (3 * SECOND)

void view_start(struct view *view, uint64_t now)
{
	view->started = view->planner_heard = view->applier_heard = now;
	view->wall_started = clock_wall();
}

void view_planner_replaced(struct view *view)
{
	if (view->inherited) {
		view->successor_died = true;
	} else if (view->status.ready || view->status.generation) {
		view->inherited = true;
		view->orphaned = view->planner_heard;
	}
}

void view_planner_settled(struct view *view)
{
	view->inherited = view->successor_died = false;
	view->successor_queued = 0;
}

void view_take_status(struct view *view, const struct status *status)
{
	view->applier_heard = MAX(view->applier_heard, status->applier_heard);
	if (status->ready)
		view_planner_settled(view);
	if (view->inherited)
		view->successor_queued = status->oldest_queued;
	else
		view->status = *status;
}

void view_take_api_status(struct view *view, const struct api_status *api)
{
	struct api_status merged = *api;

	/* A new watcher has heard nothing, which must not hide how stale the rules are. */
	for (size_t i = 0; i < ARRAY_SIZE(merged.heard); i++)
		merged.heard[i] = MAX(merged.heard[i], view->api.heard[i]);
	view->api = merged;
}

static bool is_overdue(uint64_t moment, uint64_t patience, uint64_t now)
{
	return moment && now > moment && now - moment >= patience;
}

const char *view_trouble(const struct view *view, uint64_t now)
{
	uint64_t patience = 2 * view->settings.sync_period, silence = MAX(patience, SILENCE_MIN);

	if (is_overdue(view->planner_heard, silence, now))
		return "the planner is silent";
	if (is_overdue(view->applier_heard, silence, now))
		return "the applier is silent";
	if (is_overdue(view->status.oldest_queued, patience, now) ||
	    is_overdue(view->successor_queued, patience, now))
		return "a change has waited for two sync periods";
	/* One successor may wait for an absent API server, or every node would drain (F12). */
	if (view->successor_died && is_overdue(view->orphaned, patience, now))
		return "planners keep dying before they are ready";
	return NULL;
}

uint64_t view_wall_synced(const struct view *view)
{
	return view->status.wall_synced ? view->status.wall_synced : view->wall_started;
}
