//! A current bindgen under the version number that rdma-sys asks for.

pub use current::*;
