#include "ctl/problems.h"

#include "ctl/field.h"
#include "ctl/print.h"

void problems_print_skipped(const json_t *skipped)
{
	if (!json_array_size(skipped))
		return;
	print_gap();
	print_line(STYLE_TITLE, 0, "Skipped, in whole or in part:");
	FOR_EACH_ITEM(object, skipped)
		FOR_EACH_IN(reason, object, "reasons")
			print_line(STYLE_WARNING, 2, "%s %s: %s", field_text(object, "kind"),
				   field_text(object, "object"), text_of(reason));
}

void problems_print_finding(const json_t *finding)
{
	print_line(STYLE_BAD, 2, "%s", field_text(finding, "problem"));
	print_line(STYLE_PLAIN, 4, "Remedy: %s", field_text(finding, "remedy"));
}
