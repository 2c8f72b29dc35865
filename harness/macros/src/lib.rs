//! The attribute that declares a case.
