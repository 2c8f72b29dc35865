//! What a NIC must do, by category. `docs/writing-a-case.md` is the guide.

mod ah;
mod channel;
mod cq;
mod cq_ex;
mod device;
mod fork;
mod hugepage;
mod limits;
mod access;
mod bounds;
mod mr;
mod mw;
mod pd;
mod rdma;
mod threads;
mod cm;
mod rdma;
mod traffic;
mod ud;
