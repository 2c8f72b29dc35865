//! What a NIC must do, by category. `docs/writing-a-case.md` is the guide.

mod rdma;
