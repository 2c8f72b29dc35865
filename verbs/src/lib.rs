//! Owned handles over libibverbs and librdmacm.
