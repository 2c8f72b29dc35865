//! What only extended CQs have: passes, fields on request, and creation flags. `cq` runs its cases on them too.

mod fields;
mod flags;
mod passes;
