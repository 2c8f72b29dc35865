//! Which NIC this is, and what to expect of it.
