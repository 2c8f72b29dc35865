/* Compiles only against headers that know atomic write. */
#include <infiniband/verbs.h>

int probe = IBV_QP_EX_WITH_ATOMIC_WRITE;
