//! Result formats and their rendering.
