//! Asynchronous events: which a QP raises, and how they reach their context.
//!
//! An SRQ's limit event is in `srq::limit`, and draining in `qp::drain`.

mod delivery;
mod errors;
mod states;
