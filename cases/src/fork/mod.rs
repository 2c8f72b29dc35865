//! `fork`: the parent's connections and memory stay its own, and a process's objects end with it.

mod child;
mod children;
mod parent;
