//! What a NIC must do, by category.
