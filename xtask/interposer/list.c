/* Prints a line for each fault, with tabs between its fields. */
#include "interposer.h"

#include <stdio.h>

int main(void)
{
	for (const struct fault *const *entry = __start_faults; entry < __stop_faults; entry++) {
		const struct fault *fault = *entry;

		printf("%s\t%s\t%s\t%s\t%s\n", fault->kind, fault->name, fault->story, fault->likely ?: "", fault->walk ?: "");
	}
	return 0;
}
